/* Steps and calls that look at every token, and yet list few of them. Each test compares with the
 * reference, and shows that the short way and the long one were both taken. */
#include "support/watch.h"

#define VOCAB 6011

/* The best few tokens are near each other, so XTC has some to remove. */
static float *row_with_rivals(uint64_t seed, int32_t rivals[4]) {
    uint64_t random = seed;
    float *logits = make_rows(1, VOCAB, SHAPE_PEAKED, seed);
    for (size_t i = 0; i < 4; i++) {
        /* The first block gives the rough sums their anchor, and the last is partial. */
        size_t span = seed % 3 ? VOCAB : TKD_BLOCK, offset = random_below(&random, span);
        rivals[i] = (int32_t)(i % 2 ? offset : VOCAB - 1 - offset);
        logits[rivals[i]] = 20 + (float)random_below(&random, 4) / 4;
    }
    return logits;
}

START_TEST(xtc_takes_tokens_out_of_the_view) {
    static const uint32_t rules[] = {0, TKD_RULE_LOGPROBS_PROCESSED, TKD_RULE_LOGPROBS_UNTRUNCATED,
                                     TKD_RULE_TEMPERATURE_LAST};
    size_t tries = 0, unlisted = 0, rough_enough = 0;
    for (uint64_t seed = 0; seed < by_effort(48, 96, 960); seed++) {
        uint64_t random = seed;
        int32_t rivals[4];
        const float *logits = row_with_rivals(seed, rivals);
        tkd_params params = seeded_params();
        params.seed = seed;
        params.xtc_probability = 1;
        params.xtc_threshold = 0.05;
        params.rules = rules[seed % COUNT(rules)];
        params.temperature = random_below(&random, 2) ? 1 : 0.8f;
        params.draw = random_below(&random, 4) ? TKD_DRAW_CDF : TKD_DRAW_GUMBEL;
        params.output = (tkd_ids){rivals, random_below(&random, 5)};
        params.presence_penalty = 0.1f;
        params.min_keep = seed % 16 == 5 ? 2 : 0;
        compare_watched((size_t)_i, &params, logits, VOCAB, true);
        compare_watched((size_t)_i, &params, logits, VOCAB, false);
        tries += !params.min_keep;
        unlisted += seen.longest_list < VOCAB / 4;
        rough_enough += !seen.estimates;
        ck_assert_mem_eq(probs_of(BACKEND, params, logits, VOCAB),
                         probs_of(reference(), params, logits, VOCAB), VOCAB * sizeof(float));
        free_temporaries();
    }
    ck_assert_msg(unlisted == tries && rough_enough >= tries / 3, "%zu and %zu, of %zu", unlisted,
                  rough_enough, tries);
}
END_TEST

/* Bisects for the two neighbouring settings between which the cut takes in one more token.
 * Both lie inside any bracket on the deviation. */
START_TEST(top_n_sigma_is_settled_unless_a_token_is_at_its_floor) {
    for (uint64_t seed = 0; seed < by_effort(4, 12, 120); seed++) {
        uint64_t random = seed;
        float *logits = make_rows(1, VOCAB, (row_shape)(seed % 2), seed);
        float shift = seed % 4 < 2 ? -20 : 300;
        for (size_t id = 0; id < VOCAB; id++)
            logits[id] = seed % 3 || id % 5 ? logits[id] + shift : id % 2 ? NONE : -1e9f;
        tkd_params params = seeded_params();
        params.rules = TKD_RULE_LOGPROBS_PROCESSED;
        params.top_n_sigma = 1.5f + (float)random_unit(&random);
        compare_watched((size_t)_i, &params, logits, VOCAB, true);
        ck_assert_uint_lt(seen.longest_list, VOCAB / 4);

        size_t kept = count_kept(reference(), params, logits, VOCAB);
        float ends[] = {params.top_n_sigma, 6};
        while (nextafterf(ends[0], INFINITY) < ends[1]) {
            params.top_n_sigma = (ends[0] + ends[1]) / 2;
            ends[count_kept(backend(0), params, logits, VOCAB) > kept] = params.top_n_sigma;
        }
        size_t listed = 0;
        for (size_t side = 0; side < 2; side++) {
            params.top_n_sigma = ends[side];
            compare_watched((size_t)_i, &params, logits, VOCAB, true);
            ck_assert((count_kept(reference(), params, logits, VOCAB) > kept) == (side == 1));
            listed += seen.longest_list > VOCAB / 2;
        }
        ck_assert_uint_ge(listed, 1); /* on the other side, the floor's rounding may settle it */
        free_temporaries();
    }
}
END_TEST

typedef struct {
    int32_t beams[4], tokens[4];
    float scores[4];
} continuations;

static continuations best_four(tkd_context *context, const float *logits) {
    continuations best;
    tkd_params params = seeded_params();
    tkd_batch batch = tkd_batch_of(logits, 1, VOCAB, &params);
    const float score = 0;
    tkd_beams step = tkd_beams_of(1, 4, &score);
    step.next_beams = best.beams;
    step.next_tokens = best.tokens;
    step.next_scores = best.scores;
    ck_assert_int_eq(tkd_beam_step(context, &batch, &step), TKD_OK);
    return best;
}

/* The runners-up rise with their ids by steps that their log-probabilities lose, so the lowest ids
 * win. In the last row, those log-probabilities are near an overflow. */
START_TEST(a_beam_keeps_the_ties_that_rounding_makes) {
    static const float bests[] = {0.3f, 40, 3e4f, FLT_MAX};
    for (size_t i = 0; i < COUNT(bests); i++) {
        float *logits = temporary(VOCAB, sizeof *logits);
        for (size_t id = 0; id < VOCAB; id++)
            logits[id] = id % TKD_BLOCK ? -30 : (float)id * 1e-11f;
        logits[VOCAB - 1] = bests[i];
        tkd_context *context = start_watching((size_t)_i);
        continuations got = best_four(context, logits), expected = best_four(reference(), logits);
        stop_watching(context);
        ck_assert_mem_eq(&got, &expected, sizeof got);
        ck_assert_int_eq(got.tokens[1], 0);
        ck_assert_uint_eq(seen.scans, bests[i] < FLT_MAX ? 1 : 2);
    }
}
END_TEST

void add_unlisted_rows_tests(TCase *tests) {
    int fast_backends = (int)backend_count() - 1;
    tcase_add_loop_test(tests, xtc_takes_tokens_out_of_the_view, 0, fast_backends);
    tcase_add_loop_test(tests, top_n_sigma_is_settled_unless_a_token_is_at_its_floor, 0,
                        fast_backends);
    tcase_add_loop_test(tests, a_beam_keeps_the_ties_that_rounding_makes, 0, fast_backends);
}
