/* Stop ids, stop sequences, min_tokens and max_tokens. */
#include "support/support.h"

enum { VOCAB = 8 };

/* Logits that leave the draw no choice but `best` or, if that is banned, the last token. */
static const float *favouring(int32_t best) {
    float *logits = temporary(VOCAB, sizeof *logits);
    logits[VOCAB - 1] = 50;
    logits[best] = 100;
    return logits;
}

static tkd_params with_stops(void) {
    static const int32_t stop = 2, ids[] = {5, 6, 4, 4, 3}, lengths[] = {2, 3};
    tkd_params params = seeded_params();
    params.stop_ids = (tkd_ids){&stop, 1};
    params.stop_sequences = (tkd_sequences){ids, lengths, 2};
    return params;
}

/* Draws these tokens, and returns why the last one ends the request. None before it may. */
static int32_t finish_of(tkd_context *context, tkd_params params, tkd_ids tokens) {
    tkd_sampler *sampler = sampler_of(params);
    int32_t token, finished = 0;
    tkd_outputs outputs = tkd_outputs_of(&token, NULL);
    outputs.finished = &finished;
    for (size_t i = 0; i < tokens.count; i++) {
        tkd_batch batch = tkd_batch_of(favouring(tokens.ids[i]), 1, VOCAB, NULL);
        ck_assert_int_eq(tkd_sample_next(context, &batch, &sampler, &outputs), TKD_OK);
        ck_assert_int_eq(token, tokens.ids[i]);
    }
    ck_assert_int_eq(tkd_sampler_finished(sampler), finished);
    tkd_sampler_destroy(sampler);
    return finished;
}

START_TEST(each_reason_is_given) {
    tkd_params params = with_stops();
    params.max_tokens = 4;
    params.prompt = IDS(2, 5);
    ck_assert_int_eq(finish_of(BACKEND, params, IDS(1, 2)), TKD_FINISHED_STOP_ID);
    ck_assert_int_eq(finish_of(BACKEND, params, IDS(5, 6)), TKD_FINISHED_STOP_SEQUENCE);
    ck_assert_int_eq(finish_of(BACKEND, params, IDS(4, 4, 4, 3)), TKD_FINISHED_STOP_SEQUENCE);
    ck_assert_int_eq(finish_of(BACKEND, params, IDS(6, 4, 3, 5)), TKD_FINISHED_MAX_TOKENS);
    ck_assert_int_eq(finish_of(BACKEND, params, IDS(6)), TKD_NOT_FINISHED);
}
END_TEST

START_TEST(min_tokens_bans_stop_ids_and_passes_over_sequences) {
    tkd_params params = with_stops();
    params.min_tokens = 2;
    ck_assert_int_eq(finish_of(BACKEND, params, IDS(5, 6, 2)), TKD_FINISHED_STOP_ID);
    ck_assert_int_eq(finish_of(BACKEND, params, IDS(1, 5, 6)), TKD_FINISHED_STOP_SEQUENCE);
    params.output = IDS(1);
    ck_assert_int_eq(token_of(BACKEND, params, favouring(2), VOCAB), VOCAB - 1);
}
END_TEST

START_TEST(a_request_that_has_ended_takes_no_token) {
    tkd_sampler *sampler = sampler_of(with_stops());
    ck_assert_int_eq(tkd_sampler_accept(sampler, IDS(1, 2, 1).ids, 3), TKD_ERR_FINISHED);
    ck_assert_uint_eq(tkd_sampler_params(sampler).output.count, 0);
    ck_assert_int_eq(tkd_sampler_accept(sampler, IDS(1, 2).ids, 2), TKD_OK);
    ck_assert_int_eq(tkd_sampler_accept(sampler, IDS(1).ids, 1), TKD_ERR_FINISHED);
    ck_assert_int_eq(status_of(BACKEND, tkd_sampler_params(sampler), favouring(1), VOCAB),
                     TKD_ERR_FINISHED);
    ck_assert_int_eq(tkd_sampler_rollback(sampler, 1), TKD_OK);
    ck_assert_int_eq(next_token(BACKEND, sampler, favouring(1), VOCAB), 1);
    tkd_sampler_destroy(sampler);
}
END_TEST

/* Returns the accepted tokens, the next one and why it ends the request. */
static const int32_t *verdict_on(tkd_context *context, tkd_params params, const float *logits,
                                 tkd_ids draft, const float *probs) {
    int32_t *verdict = temporary(3, sizeof *verdict);
    tkd_batch batch = tkd_batch_of(logits, draft.count + 1, VOCAB, &params);
    tkd_drafts drafts = tkd_drafts_of(1, &(int32_t){(int32_t)draft.count}, draft.ids);
    drafts.probs = probs;
    drafts.accepted = verdict;
    drafts.next_tokens = verdict + 1;
    drafts.finished = verdict + 2;
    ck_assert_int_eq(tkd_verify(context, &batch, &drafts), TKD_OK);
    return verdict;
}

START_TEST(a_draft_ends_where_the_request_does) {
    float logits[4 * VOCAB];
    tkd_ids draft = IDS(5, 6, 1);
    for (size_t i = 0; i < COUNT(logits); i++)
        logits[i] = i / VOCAB < 2 ? favouring(draft.ids[i / VOCAB])[i % VOCAB] : NAN;
    tkd_params params = with_stops();
    for (params.draw = TKD_DRAW_CDF; params.draw <= TKD_DRAW_GUMBEL; params.draw++) {
        params.max_tokens = 0;
        ck_assert_mem_eq(verdict_on(BACKEND, params, logits, draft, NULL),
                         IDS(1, 6, TKD_FINISHED_STOP_SEQUENCE).ids, 12);
        params.max_tokens = 1;
        ck_assert_mem_eq(verdict_on(BACKEND, params, logits, draft, NULL),
                         IDS(0, 5, TKD_FINISHED_MAX_TOKENS).ids, 12);
    }
}
END_TEST

START_TEST(a_drafted_stop_keeps_the_distribution) {
    const float *target = make_rows(2, VOCAB, SHAPE_FLAT, 1), drafter[VOCAB] = {0, 0, 2};
    tkd_params params = with_stops(), plain = seeded_params();
    const float *q = probs_of(backend(0), plain, drafter, VOCAB);
    size_t seen[VOCAB] = {0};
    for (; params.seed < 8000; plain.seed = ++params.seed) {
        int32_t drafted = token_of(backend(0), plain, drafter, VOCAB);
        const int32_t *verdict = verdict_on(backend(0), params, target, (tkd_ids){&drafted, 1}, q);
        seen[verdict[0] ? drafted : verdict[1]]++;
    }
    assert_follows(seen, probs_of(backend(0), plain, target, VOCAB), VOCAB);
}
END_TEST

START_TEST(a_bad_value_is_named) {
    tkd_params params = with_stops();
    tkd_fault fault;
    ck_assert_int_eq(tkd_params_check(&params, 2, &fault), TKD_ERR_STOPS);
    ck_assert_str_eq(fault.field, "stop_ids");
    ck_assert_int_eq(tkd_params_check(&params, 6, &fault), TKD_ERR_STOPS);
    ck_assert_str_eq(fault.field, "stop_sequences");
    params.min_tokens = 3;
    params.max_tokens = 2;
    ck_assert_int_eq(tkd_params_check(&params, VOCAB, &fault), TKD_ERR_STOPS);
    ck_assert_str_eq(fault.field, "min_tokens");
}
END_TEST

START_TEST(a_step_cannot_bring_stops) {
    tkd_sampler *sampler = sampler_of(seeded_params());
    tkd_params step = tkd_default_params();
    step.stop_ids = IDS(1);
    ck_assert_int_eq(tkd_sampler_constrain(sampler, &step), TKD_ERR_STEP_PARAMS);
    tkd_sampler_destroy(sampler);
}
END_TEST

void add_stops_tests(TCase *tests) {
    add_backend_test(tests, each_reason_is_given);
    add_backend_test(tests, min_tokens_bans_stop_ids_and_passes_over_sequences);
    add_backend_test(tests, a_request_that_has_ended_takes_no_token);
    add_backend_test(tests, a_draft_ends_where_the_request_does);
    tcase_add_test(tests, a_drafted_stop_keeps_the_distribution);
    tcase_add_test(tests, a_bad_value_is_named);
    tcase_add_test(tests, a_step_cannot_bring_stops);
}
