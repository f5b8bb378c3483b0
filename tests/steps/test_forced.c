/* Forced tokens, and the thinking budget that forces them. */
#include "support/support.h"

enum { VOCAB = 4 };

static int refuse_to_answer(void *state, const int32_t *ids, size_t count, uint8_t *allowed) {
    (void)state, (void)ids, (void)count;
    *allowed = 0;
    return 1;
}

START_TEST(a_forced_token_overrules_everything) {
    tkd_params params = seeded_params();
    params.output = IDS(1, 1, 1);
    params.forced_output = IDS(-1, -1, -1, 1);
    params.no_repeat_ngram_size = 3;
    params.banned = IDS(1);
    params.allowed = IDS(0);
    params.top_k = 1;
    const float logits[VOCAB] = {NAN, NONE, INFINITY, 0};
    int32_t token;
    tkd_batch batch = tkd_batch_of(logits, 1, VOCAB, &params);
    batch.grammars = &(tkd_grammar){refuse_to_answer, NULL};
    tkd_outputs outputs = tkd_outputs_of(&token, NULL);
    ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_OK);
    ck_assert_int_eq(token, 1);
    ck_assert_uint_eq(kept_set(BACKEND, params, logits, VOCAB), 2);
    ck_assert_mem_eq(edited_of(BACKEND, params, logits, VOCAB), ((float[]){NONE, 0, NONE, NONE}),
                     sizeof logits);
}
END_TEST

START_TEST(only_raw_logprobs_read_the_logits) {
    tkd_params params = seeded_params();
    params.forced_output = IDS(2);
    params.temperature = 0.5f;
    params.query = IDS(0, 2);
    int32_t tokens[2], ranks[2], best;
    float logprobs[2], queried[2], top;
    tkd_batch batch = tkd_batch_of((float[]){logf(0.5f), logf(0.3f), logf(0.15f), logf(0.05f)}, 1,
                                   VOCAB, &params);
    tkd_outputs outputs = tkd_outputs_of(tokens, NULL);
    outputs.query_width = outputs.draws = 2;
    outputs.logprobs = logprobs;
    outputs.ranks = ranks;
    outputs.query_logprobs = queried;
    outputs.top_n = 1;
    outputs.top_ids = &best;
    outputs.top_logprobs = &top;
    ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_OK);
    ck_assert(tokens[1] == 2 && ranks[1] == 3 && best == 0);
    assert_close(logprobs, FLOATS(logf(0.15f), logf(0.15f)));
    params.rules = TKD_RULE_LOGPROBS_PROCESSED;
    ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_OK);
    ck_assert(logprobs[1] == 0 && ranks[1] == 1 && best == 2 && queried[0] == NONE &&
              queried[1] == 0);
}
END_TEST

START_TEST(no_state_learns_from_it) {
    for (int is_mirostat = 0; is_mirostat < 2; is_mirostat++) {
        tkd_params params = seeded_params();
        params.mirostat_tau = is_mirostat ? 3 : 0;
        params.adaptive_target = is_mirostat ? 0 : 0.4f;
        tkd_sampler *sampler = sampler_of(params);
        next_token(BACKEND, sampler, FOUR_TOKENS);
        tkd_params before = tkd_sampler_params(sampler);
        ck_assert_int_eq(tkd_sampler_force(sampler, IDS(3).ids, 1), TKD_OK);
        ck_assert_int_eq(next_token(BACKEND, sampler, FOUR_TOKENS), 3);
        tkd_params after = tkd_sampler_params(sampler);
        ck_assert(before.mirostat_mu + before.adaptive_mean != 0 && after.step == 2);
        ck_assert(after.mirostat_mu == before.mirostat_mu &&
                  after.adaptive_mean == before.adaptive_mean);
        tkd_sampler_destroy(sampler);
    }
}
END_TEST

/* Draws `count` tokens from logits that favour token 0. */
static const int32_t *run(tkd_context *context, tkd_sampler *sampler, size_t count) {
    int32_t *tokens = temporary(count, sizeof *tokens);
    for (size_t i = 0; i < count; i++)
        tokens[i] = next_token(context, sampler, FLOATS(99, 0, 0, 0, 0, 0, 0, 0, 0, 0));
    return tokens;
}

#define ASSERT_DRAWS(context, sampler, ...)                                                        \
    ck_assert_mem_eq(run(context, sampler, IDS(__VA_ARGS__).count), IDS(__VA_ARGS__).ids,          \
                     IDS(__VA_ARGS__).count * sizeof(int32_t))

START_TEST(forced_tokens_come_again_after_a_rollback) {
    tkd_sampler *sampler = sampler_of(seeded_params()), *clone;
    ASSERT_DRAWS(BACKEND, sampler, 0);
    ck_assert_int_eq(tkd_sampler_force(sampler, IDS(3, 2, 9).ids, 3), TKD_OK);
    ASSERT_DRAWS(BACKEND, sampler, 3);
    ck_assert_int_eq(tkd_sampler_clone(sampler, &clone), TKD_OK);
    ck_assert_int_eq(
        tkd_sampler_force(sampler, tkd_sampler_params(sampler).forced_output.ids + 1, 2), TKD_OK);
    ASSERT_DRAWS(BACKEND, sampler, 3, 2, 0);
    ASSERT_DRAWS(BACKEND, clone, 2, 9, 0);
    ck_assert_int_eq(tkd_sampler_rollback(sampler, 5), TKD_OK);
    ASSERT_DRAWS(BACKEND, sampler, 0, 3, 3, 2, 0);
    ck_assert_int_eq(tkd_sampler_force(sampler, IDS(-1).ids, 1), TKD_ERR_FORCED);
    ck_assert_int_eq(tkd_sampler_force(sampler, IDS(10).ids, 1), TKD_OK);
    tkd_status status;
    tkd_batch batch = tkd_batch_of(make_rows(1, 10, SHAPE_FLAT, 0), 1, 10, NULL);
    tkd_outputs outputs = tkd_outputs_of(&(int32_t){0}, &status);
    ck_assert_int_eq(tkd_sample_next(BACKEND, &batch, &sampler, &outputs), TKD_ERR_ROWS);
    ck_assert_int_eq(status, TKD_ERR_FORCED);
    tkd_sampler_destroy(sampler);
    tkd_sampler_destroy(clone);
}
END_TEST

static tkd_params thinking_for(int32_t budget, tkd_ids prompt) {
    static const int32_t start[] = {6, 7}, end[] = {8, 9};
    tkd_params params = seeded_params();
    params.thinking_start = (tkd_ids){start, 2};
    params.thinking_end = (tkd_ids){end, 2};
    params.thinking_budget = budget;
    params.prompt = prompt;
    return params;
}

#define ASSERT_THINKS(params, ...)                                                                 \
    do {                                                                                           \
        tkd_sampler *thinker = sampler_of(params);                                                 \
        ASSERT_DRAWS(BACKEND, thinker, __VA_ARGS__);                                               \
        tkd_sampler_destroy(thinker);                                                              \
    } while (0)

START_TEST(a_budget_counts_from_the_last_start) {
    ASSERT_THINKS(thinking_for(2, IDS(6, 7)), 0, 0, 8, 9, 0, 0, 0);
    ASSERT_THINKS(thinking_for(2, IDS(6, 7, 1)), 0, 8, 9, 0);
    ASSERT_THINKS(thinking_for(0, IDS(6, 7)), 8, 9, 0);
    ASSERT_THINKS(thinking_for(1, IDS(6, 7, 1, 1, 1)), 8, 9, 0);
    ASSERT_THINKS(thinking_for(1, IDS(6, 7, 8)), 9, 0);
    ASSERT_THINKS(thinking_for(1, IDS(6, 7, 8, 9, 6, 7)), 0, 8, 9, 0);
    ASSERT_THINKS(thinking_for(0, IDS(6, 7, 8, 9)), 0, 0);
    ASSERT_THINKS(thinking_for(0, IDS(7, 6)), 0, 0);
    tkd_params params = thinking_for(1, IDS(6, 7));
    params.thinking_message = IDS(5, 5, 8, 5);
    ASSERT_THINKS(params, 0, 5, 5, 8, 5, 8, 9, 0);
}
END_TEST

START_TEST(a_start_is_found_anywhere_in_a_long_history) {
    int32_t history[200];
    for (size_t at = 0; at + 2 <= COUNT(history); at++) {
        for (size_t i = 0; i < COUNT(history); i++)
            history[i] = i == at ? 6 : i == at + 1 ? 7 : 1;
        tkd_params params =
            thinking_for((int32_t)(COUNT(history) - at - 2), (tkd_ids){history, 90});
        params.output = (tkd_ids){history + 90, COUNT(history) - 90};
        ck_assert_int_eq(token_of(backend(0), params, FLOATS(99, 0, 0, 0, 0, 0, 0, 0, 0, 0)), 8);
        params.thinking_budget++;
        ck_assert_int_eq(token_of(backend(0), params, FLOATS(99, 0, 0, 0, 0, 0, 0, 0, 0, 0)), 0);
    }
}
END_TEST

START_TEST(a_draft_cannot_outrun_the_budget) {
    float logits[5][10] = {{99}, {99}, {99}, {99}, {99}};
    tkd_params params = thinking_for(1, IDS(6, 7));
    int32_t accepted, next;
    tkd_batch batch = tkd_batch_of(logits, 5, 10, &params);
    tkd_drafts drafts = tkd_drafts_of(1, IDS(4).ids, IDS(0, 8, 0, 0).ids);
    drafts.accepted = &accepted;
    drafts.next_tokens = &next;
    for (params.draw = TKD_DRAW_CDF; params.draw <= TKD_DRAW_GUMBEL; params.draw++) {
        ck_assert_int_eq(tkd_verify(BACKEND, &batch, &drafts), TKD_OK);
        ck_assert(accepted == 2 && next == 9);
    }
}
END_TEST

START_TEST(a_budget_that_could_not_work_is_refused) {
    tkd_params params = thinking_for(3, IDS(1));
    tkd_fault fault;
    params.thinking_message = IDS(1, 6, 7);
    ck_assert_int_eq(tkd_params_check(&params, 0, &fault), TKD_ERR_THINKING);
    params.thinking_message =
        (tkd_ids){temporary(TKD_MAX_THINKING + 1, sizeof(int32_t)), TKD_MAX_THINKING + 1};
    ck_assert_int_eq(tkd_params_check(&params, 0, &fault), TKD_ERR_THINKING);
    ck_assert_str_eq(fault.field, "thinking_message");
    params.thinking_end.count = 0;
    ck_assert_int_eq(tkd_params_check(&params, 0, &fault), TKD_ERR_THINKING);
    ck_assert_str_eq(fault.field, "thinking_end");
}
END_TEST

void add_forced_tests(TCase *tests) {
    add_backend_test(tests, a_forced_token_overrules_everything);
    add_backend_test(tests, only_raw_logprobs_read_the_logits);
    add_backend_test(tests, no_state_learns_from_it);
    add_backend_test(tests, forced_tokens_come_again_after_a_rollback);
    add_backend_test(tests, a_budget_counts_from_the_last_start);
    tcase_add_test(tests, a_start_is_found_anywhere_in_a_long_history);
    add_backend_test(tests, a_draft_cannot_outrun_the_budget);
    tcase_add_test(tests, a_budget_that_could_not_work_is_refused);
}
