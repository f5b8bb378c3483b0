/* tkd_beam_step: the continuations that it picks, their scores, and the requests that fail. */
#include "support/support.h"

START_TEST(a_beam_step) {
    const float logits[] = {0,       0, NONE, logf(3), NONE, 0, 0, 0, NONE,
                            /* */ 0, 0, 0,    0,       0,    0, 0, 0, 0};
    const float scores[] = {-1, -1, -1, 0, NONE, NAN};
    tkd_params params = seeded_params();
    tkd_batch batch = tkd_batch_of(logits, 6, 3, &params);
    int32_t beams[14], tokens[14], status[2];
    float next_scores[14];
    tkd_beams step = tkd_beams_of(3, 7, scores);
    step.next_beams = beams;
    step.next_tokens = tokens;
    step.next_scores = next_scores;
    step.status = status;
    ck_assert_int_eq(tkd_beam_step(BACKEND, &batch, &step), TKD_ERR_ROWS);
    ck_assert_mem_eq(beams, IDS(1, 0, 0, 2, 2, 1, -1, -1).ids, 8 * sizeof *beams);
    ck_assert_mem_eq(tokens, IDS(0, 0, 1, 0, 1, 2, -1, -1).ids, 8 * sizeof *tokens);
    float half = logf(0.5f) - 1;
    assert_close(next_scores,
                 FLOATS(logf(0.75f) - 1, half, half, half, half, logf(0.25f) - 1, NONE));
    ck_assert(status[0] == TKD_OK && status[1] == TKD_ERR_BEAM_SCORE);

    /* A ban gives no mass to the other tokens, and a penalty scales the log-probability. */
    params.banned = IDS(0);
    params.output = IDS(1);
    params.repetition_penalty = 3;
    batch.rows = 3;
    ck_assert_int_eq(tkd_beam_step(BACKEND, &batch, &step), TKD_OK);
    assert_close(next_scores, FLOATS(logf(0.25f) - 1, 3 * logf(0.5f) - 1));
    step.beams = 2;
    ck_assert_int_eq(tkd_beam_step(BACKEND, &batch, &step), TKD_ERR_BEAMS);
}
END_TEST

START_TEST(a_beam_score_that_overflows) {
    const float logits[4] = {0};
    tkd_params params = seeded_params();
    params.bias = &(tkd_bias){1, 3e38f};
    params.bias_count = 1;
    tkd_batch batch = tkd_batch_of(logits, 2, 2, &params);
    int32_t beams[2], tokens[2], status[2];
    float scores[2];
    tkd_beams step = tkd_beams_of(1, 1, (const float[]){3e38f, 0});
    step.next_beams = beams;
    step.next_tokens = tokens;
    step.next_scores = scores;
    step.status = status;
    ck_assert_int_eq(tkd_beam_step(BACKEND, &batch, &step), TKD_ERR_ROWS);
    ck_assert(status[0] == TKD_ERR_BEAM_SCORE && tokens[0] == -1 && scores[0] == NONE);
    ck_assert(status[1] == TKD_OK && tokens[1] == 1 && scores[1] == 3e38f);
}
END_TEST

void add_beams_tests(TCase *tests) {
    add_backend_test(tests, a_beam_step);
    add_backend_test(tests, a_beam_score_that_overflows);
}
