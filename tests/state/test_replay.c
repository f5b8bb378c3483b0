/* tkd_replay gives the bits of the rollout. */
#include "support/scenario.h"
#include "support/support.h"

enum { OUTPUTS = 3, LONGEST = 45, ROWS = OUTPUTS * LONGEST, VOCAB = 90 };

typedef struct {
    int32_t tokens[ROWS], status[ROWS], ranks[ROWS];
    float logprobs[ROWS], entropy[ROWS];
} scores;

static tkd_outputs outputs_in(scores *all, size_t row) {
    tkd_outputs outputs = tkd_outputs_of(all->tokens + row, all->status + row);
    outputs.logprobs = all->logprobs + row;
    outputs.ranks = all->ranks + row;
    outputs.entropy = all->entropy + row;
    return outputs;
}

/* Draws until the request ends or fails, from row `first` on. Returns the number of tokens. */
static int32_t roll_out(const tkd_sampler *start, const float *logits, const tkd_params *steps,
                        size_t first, scores *all) {
    tkd_sampler *sampler;
    ck_assert_int_eq(tkd_sampler_clone(start, &sampler), TKD_OK);
    size_t row = first;
    for (; row < first + LONGEST; row++) {
        tkd_batch batch = tkd_batch_of(logits + row * VOCAB, 1, VOCAB, steps + row);
        tkd_outputs outputs = outputs_in(all, row);
        if (tkd_sample_next(reference(), &batch, &sampler, &outputs) != TKD_OK)
            break;
    }
    tkd_sampler_destroy(sampler);
    return (int32_t)(row - first);
}

static size_t compare(tkd_context *context, uint64_t seed) {
    chooser from = {.state = seed};
    scenario owner = {.batch.vocab = VOCAB, .groups = choose_groups(&from)};
    const float *logits = make_rows(ROWS, VOCAB, (row_shape)(seed % SHAPE_COUNT), seed);
    tkd_params *steps = temporary(ROWS, sizeof *steps);
    for (size_t row = 0; row < ROWS; row++) {
        steps[row] = tkd_default_params();
        steps[row].banned =
            (tkd_ids){memcpy(temporary(1, 4), &(int32_t){(int32_t)row % VOCAB}, 4), 1};
    }
    scores *due = temporary(1, sizeof *due), *got = temporary(1, sizeof *got);
    tkd_sampler *samplers[OUTPUTS];
    int32_t lengths[OUTPUTS];
    size_t rows = 0;
    for (size_t i = 0; i < OUTPUTS; rows += (size_t)lengths[i++]) {
        tkd_params params;
        choose_params(&owner, &from, &params);
        params.counts = NULL;
        params.counts_count = 0;
        params.rules |= TKD_RULE_HISTORY_HOLDS_ANY_ID | TKD_RULE_LOGPROBS_RAW;
        lengths[i] = roll_out(samplers[i] = sampler_of(params), logits, steps, rows, due);
    }
    tkd_batch batch = tkd_batch_of(logits, rows, VOCAB, steps);
    batch.params_count = rows;
    tkd_outputs outputs = outputs_in(got, 0);
    ck_assert_int_eq(
        tkd_replay(context, &batch, samplers, (tkd_ids){lengths, OUTPUTS}, due->tokens, &outputs),
        TKD_OK);
    ck_assert_msg(!memcmp(got->logprobs, due->logprobs, rows * 4) &&
                      !memcmp(got->ranks, due->ranks, rows * 4) &&
                      !memcmp(got->entropy, due->entropy, rows * 4),
                  "seed %d", (int)seed);
    for (size_t i = 0; i < OUTPUTS; i++)
        tkd_sampler_destroy(samplers[i]);
    free_scenario(&owner);
    free_temporaries();
    return rows;
}

START_TEST(random_rollouts_come_back_bit_for_bit) {
    tkd_context *context = new_context((size_t)_i, 2);
    size_t rows = 0, seeds = (size_t)by_effort(10, 40, 400);
    for (uint64_t seed = 0; seed < seeds; seed++)
        rows += compare(context, seed * 8 + (uint64_t)_i);
    ck_assert_uint_gt(rows, seeds * LONGEST);
    tkd_context_destroy(context);
}
END_TEST

static const scores *replayed(tkd_params params, tkd_ids tokens) {
    scores *got = temporary(1, sizeof *got);
    tkd_sampler *sampler = sampler_of(params);
    tkd_batch batch =
        tkd_batch_of(temporary(tokens.count * 2, sizeof(float)), tokens.count, 2, NULL);
    tkd_outputs outputs = outputs_in(got, 0);
    ck_assert_int_le(
        tkd_replay(backend(0), &batch, &sampler, IDS((int32_t)tokens.count), tokens.ids, &outputs),
        TKD_ERR_ROWS);
    ck_assert_int_eq(tkd_replay(backend(0), &batch, &sampler, IDS(1, -1), tokens.ids, &outputs),
                     TKD_ERR_LENGTHS);
    ck_assert_uint_eq(tkd_sampler_params(sampler).output.count, 0);
    tkd_sampler_destroy(sampler);
    return got;
}

START_TEST(a_gap_fails_only_what_reads_the_history) {
    tkd_params params = seeded_params();
    tkd_ids tokens = IDS(TKD_SKIP_ROW, 1, 1, TKD_SKIP_ROW, 1, -1);
    ck_assert_mem_eq(replayed(params, tokens)->status, IDS(0, 0, 0, 0, 0, 0).ids, 24);
    params.presence_penalty = logf(3);
    ck_assert_mem_eq(replayed(params, tokens)->status, IDS(0, 0, 0, 0, TKD_ERR_GAP, 0).ids, 24);
    assert_close(replayed(params, tokens)->logprobs, FLOATS(0, logf(0.5f), logf(0.25f), 0));
    params.max_tokens = 2;
    ck_assert_int_eq(replayed(params, tokens)->status[4], TKD_ERR_FINISHED);
}
END_TEST

START_TEST(a_token_that_was_cut_teaches_no_state) {
    for (int is_mirostat = 0; is_mirostat < 2; is_mirostat++) {
        tkd_params params = seeded_params();
        params.mirostat_tau = is_mirostat ? 3 : 0;
        params.adaptive_target = is_mirostat ? 0 : 0.4f;
        params.banned = IDS(1);
        const scores *got = replayed(params, IDS(1, 0));
        ck_assert(got->logprobs[0] == NONE && got->logprobs[1] == 0 && !got->status[1]);
    }
}
END_TEST

void add_replay_tests(TCase *tests) {
    add_backend_test(tests, random_rollouts_come_back_bit_for_bit);
    tcase_add_test(tests, a_gap_fails_only_what_reads_the_history);
    tcase_add_test(tests, a_token_that_was_cut_teaches_no_state);
}
