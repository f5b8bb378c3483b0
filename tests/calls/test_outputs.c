/* The outputs beyond one token: log-probabilities, ranks, the kept set and several draws. */
#include "support/support.h"

typedef struct {
    int32_t token, rank, top_ids[3], kept_ids[3], kept_count, status;
    float logprob, top_logprobs[3], query_logprobs[2], kept_probs[3], probs[4];
} report;

static report report_of(tkd_context *context, tkd_params params, const float logits[4]) {
    report got;
    memset(&got, 0x5a, sizeof got);
    tkd_outputs outputs = tkd_outputs_of(&got.token, &got.status);
    outputs.logprobs = &got.logprob;
    outputs.ranks = &got.rank;
    outputs.top_n = outputs.kept_width = 3;
    outputs.top_ids = got.top_ids;
    outputs.top_logprobs = got.top_logprobs;
    outputs.query_width = 2;
    outputs.query_logprobs = got.query_logprobs;
    outputs.kept_ids = got.kept_ids;
    outputs.kept_probs = got.kept_probs;
    outputs.kept_counts = &got.kept_count;
    outputs.probs = got.probs;
    tkd_batch batch = tkd_batch_of(logits, 1, 4, &params);
    ck_assert_int_le(tkd_sample(context, &batch, &outputs), TKD_ERR_ROWS);
    return got;
}

START_TEST(the_three_kinds_of_logprob) {
    const float logits[] = {logf(0.1f), logf(0.4f), logf(0.2f), logf(0.3f)};
    tkd_params params = seeded_params();
    params.temperature = 0.5f;
    params.top_k = 2;
    params.banned = IDS(1);
    params.query = IDS(0);
    params.uniforms = &(double){0};

    report raw = report_of(BACKEND, params, logits);
    ck_assert(raw.token == 2 && raw.rank == 3 && raw.kept_count == 2);
    ck_assert(memcmp(raw.top_ids, IDS(1, 3, 2).ids, sizeof raw.top_ids) == 0);
    assert_close(&raw.logprob, FLOATS(logf(0.2f)));
    assert_close(raw.top_logprobs, FLOATS(logf(0.4f), logf(0.3f), logf(0.2f)));
    assert_close(raw.query_logprobs, FLOATS(logf(0.1f), NONE));
    ck_assert(memcmp(raw.kept_ids, IDS(3, 2, -1).ids, sizeof raw.kept_ids) == 0);
    assert_close(raw.kept_probs, FLOATS(9 / 13.0f, 4 / 13.0f, 0));

    params.rules = TKD_RULE_LOGPROBS_UNTRUNCATED;
    report untruncated = report_of(BACKEND, params, logits);
    ck_assert_int_eq(untruncated.rank, 2);
    assert_close(untruncated.top_logprobs,
                 FLOATS(logf(9 / 14.0f), logf(4 / 14.0f), logf(1 / 14.0f)));

    params.rules = TKD_RULE_LOGPROBS_PROCESSED;
    report processed = report_of(BACKEND, params, logits);
    ck_assert(memcmp(processed.top_ids, IDS(3, 2, -1).ids, sizeof processed.top_ids) == 0);
    assert_close(processed.top_logprobs, FLOATS(logf(9 / 13.0f), logf(4 / 13.0f), NONE));
    assert_close(processed.query_logprobs, FLOATS(NONE, NONE));

    params.rules = TKD_RULE_SKIP_LOGPROBS;
    report skipped = report_of(BACKEND, params, logits);
    ck_assert(skipped.token == 2 && skipped.logprob == NONE && skipped.top_ids[0] == -1);
}
END_TEST

START_TEST(engines_do_not_filter_a_greedy_row) {
    const float logits[] = {2, 1, 0.5f, -1};
    tkd_params params = seeded_params();
    params.temperature = 0;
    params.top_k = 2;
    params.rules = TKD_RULE_LOGPROBS_PROCESSED;
    assert_close(report_of(BACKEND, params, logits).top_logprobs, FLOATS(0, NONE, NONE));
    params.rules = rules_of("transformers");
    assert_close(report_of(BACKEND, params, logits).top_logprobs,
                 FLOATS(-0.4951819f, -1.4951819f, -1.9951819f));
    params.banned = IDS(1, 2);
    assert_close(report_of(BACKEND, params, logits).top_logprobs,
                 FLOATS(-0.04858735f, -3.04858735f, NONE));
}
END_TEST

START_TEST(rank_among_ties) {
    const float logits[] = {1, 2, 1, 1};
    tkd_params params = seeded_params();
    params.allowed = IDS(2);
    ck_assert_int_eq(report_of(BACKEND, params, logits).rank, 3);
    params.rules = rules_of("vllm");
    ck_assert_int_eq(report_of(BACKEND, params, logits).rank, 4);
}
END_TEST

START_TEST(a_token_too_light_to_draw_has_a_logprob) {
    report got = report_of(BACKEND, seeded_params(), (const float[]){0, -100, NONE, NONE});
    ck_assert_int_eq(got.kept_count, 1);
    assert_close(got.top_logprobs, FLOATS(0, -100, NONE));
}
END_TEST

START_TEST(a_failed_row_fills_every_output) {
    report got = report_of(BACKEND, seeded_params(), (const float[]){0, NAN, 0, 0});
    ck_assert(got.token == -1 && got.rank == 0 && got.kept_count == 0 && got.logprob == NONE);
    ck_assert(got.top_ids[2] == -1 && got.kept_ids[2] == -1 && got.query_logprobs[1] == NONE);
    assert_close(got.probs, FLOATS(0, 0, 0, 0));
    tkd_params params = seeded_params();
    params.query = IDS(0, 1, 2);
    ck_assert_int_eq(report_of(BACKEND, params, (const float[4]){0}).status, TKD_ERR_QUERY);
}
END_TEST

START_TEST(shared_parameters_give_each_row_its_own_randomness) {
    enum { VOCAB = 1024 };
    const float *logits = temporary(3 * (size_t)VOCAB, sizeof(float));
    tkd_params params = seeded_params();
    params.stream = 10;
    tkd_batch batch = tkd_batch_of(logits, 3, VOCAB, &params);
    int32_t tokens[3][2];
    tkd_outputs outputs = tkd_outputs_of(tokens[0], NULL);
    outputs.draws = 2;
    ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_OK);
    ck_assert(tokens[0][0] != tokens[1][0] && tokens[0][0] != tokens[0][1]);
    params.stream = 12;
    ck_assert_int_eq(token_of(BACKEND, params, logits, VOCAB), tokens[2][0]);

    params.uniforms = (const double[]){0, 0.125, 0.25, 0.375, 0.5, 0.625};
    ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_OK);
    ck_assert(memcmp(tokens, IDS(0, 128, 256, 384, 512, 640).ids, sizeof tokens) == 0);
}
END_TEST

START_TEST(many_draws_have_the_ranks_of_few) {
    enum { VOCAB = 700, MANY = 300, FEW = 100, TOP = 30 };
    static const uint32_t rules[] = {0, TKD_RULE_RANK_COUNTS_TIES, TKD_RULE_LOGPROBS_PROCESSED};
    for (size_t i = 0; i < COUNT(rules) * SHAPE_COUNT; i++) {
        tkd_params params = seeded_params();
        params.rules = rules[i % COUNT(rules)];
        params.temperature = 3;
        params.top_p = 0.95;
        const float *logits = make_rows(1, VOCAB, (row_shape)(i / COUNT(rules)), i);
        tkd_batch batch = tkd_batch_of(logits, 1, VOCAB, &params);
        int32_t tokens[MANY], ranks[2][MANY], top_ids[2][TOP];
        float top_logprobs[TOP];
        for (size_t many = 0; many < 2; many++) {
            tkd_outputs outputs = tkd_outputs_of(tokens, NULL);
            outputs.draws = many ? MANY : FEW;
            outputs.ranks = ranks[many];
            outputs.top_n = TOP;
            outputs.top_ids = top_ids[many];
            outputs.top_logprobs = top_logprobs;
            ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_OK);
        }
        ck_assert_mem_eq(ranks[0], ranks[1], FEW * sizeof **ranks);
        ck_assert_mem_eq(top_ids[0], top_ids[1], sizeof *top_ids);
    }
}
END_TEST

START_TEST(each_row_writes_the_top_tokens_that_it_wants) {
    const float logits[] = {1, 3, 2, 1, 3, 2, 1, 3, 2, 1, 3, 2};
    tkd_params params = seeded_params();
    tkd_batch batch = tkd_batch_of(logits, 4, 3, &params);
    int32_t status[4], ids[8] = {9, 9, 9, 9, 9, 9, 9, 9};
    float logprobs[8];
    tkd_outputs outputs = tkd_outputs_of(NULL, status);
    outputs.top_n = 2;
    outputs.top_ids = ids;
    outputs.top_logprobs = logprobs;
    outputs.top_wanted = (const uint32_t[]){2, 0, 3, 1};
    ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_ERR_ROWS);
    ck_assert_mem_eq(ids, IDS(1, 2, 9, 9, -1, -1, 1, 9).ids, sizeof ids);
    ck_assert_mem_eq(status, IDS(0, 0, TKD_ERR_TOP_WANTED, 0).ids, sizeof status);
}
END_TEST

START_TEST(scores_of_given_tokens) {
    const float logits[] = {logf(0.5f), logf(0.25f), logf(0.25f), NONE}, invalid[] = {NAN, 0, 0, 0};
    const void *rows[] = {logits, logits, invalid, logits, invalid};
    const int32_t tokens[] = {2, 3, TKD_SKIP_ROW, 4, 1};
    tkd_params params = seeded_params();
    tkd_batch batch = tkd_batch_of(NULL, 5, 4, &params);
    batch.row_pointers = rows;
    float logprobs[5], entropy[5];
    int32_t ranks[5], status[5];
    tkd_outputs outputs = tkd_outputs_of(NULL, status);
    outputs.logprobs = logprobs;
    outputs.ranks = ranks;
    outputs.entropy = entropy;
    ck_assert_int_eq(tkd_score(BACKEND, &batch, tokens, &outputs), TKD_ERR_ROWS);
    ck_assert(memcmp(status, IDS(0, 0, 0, TKD_ERR_TOKEN, TKD_ERR_NAN).ids, sizeof status) == 0);
    ck_assert(memcmp(ranks, IDS(3, 0, 0, 0, 0).ids, sizeof ranks) == 0);
    assert_close(logprobs, FLOATS(logf(0.25f), NONE, 0, NONE, NONE));
    assert_close(entropy, FLOATS(1.5f * logf(2), 1.5f * logf(2), 0, 0, 0));

    ck_assert_int_eq(tkd_score(BACKEND, &batch, NULL, &outputs), TKD_ERR_NULL);
    outputs.draws = 2;
    ck_assert_int_eq(tkd_score(BACKEND, &batch, tokens, &outputs), TKD_ERR_OUTPUTS);
    outputs.draws = 1;
    outputs.mirostat_mu = entropy;
    ck_assert_int_eq(tkd_score(BACKEND, &batch, tokens, &outputs), TKD_ERR_OUTPUTS);
}
END_TEST

static float score_of(tkd_context *context, tkd_params params, int32_t token) {
    const float logits[] = {logf(0.5f), logf(0.25f), logf(0.25f)};
    tkd_batch batch = tkd_batch_of(logits, 1, 3, &params);
    float logprob;
    tkd_outputs outputs = tkd_outputs_of(NULL, NULL);
    outputs.logprobs = &logprob;
    ck_assert_int_eq(tkd_score(context, &batch, &token, &outputs), TKD_OK);
    return logprob;
}

START_TEST(a_score_heeds_its_options_unless_a_rule_says_otherwise) {
    tkd_params params = seeded_params();
    params.temperature = 0.5f;
    params.top_k = 2;
    const uint32_t rules[] = {0, rules_of("vllm"), rules_of("sglang"),
                              rules_of("vllm") | TKD_RULE_LOGPROBS_PROCESSED};
    const float expected[] = {logf(1.0f / 5), logf(1.0f / 4), logf(1.0f / 6), logf(1.0f / 5)};
    for (size_t i = 0; i < COUNT(rules); i++) {
        params.rules = rules[i];
        assert_close(&(float){score_of(BACKEND, params, 1)}, &expected[i], 1);
    }
}
END_TEST

void add_outputs_tests(TCase *tests) {
    add_backend_test(tests, a_score_heeds_its_options_unless_a_rule_says_otherwise);
    add_backend_test(tests, scores_of_given_tokens);
    add_backend_test(tests, the_three_kinds_of_logprob);
    add_backend_test(tests, engines_do_not_filter_a_greedy_row);
    add_backend_test(tests, rank_among_ties);
    add_backend_test(tests, a_token_too_light_to_draw_has_a_logprob);
    add_backend_test(tests, a_failed_row_fills_every_output);
    add_backend_test(tests, shared_parameters_give_each_row_its_own_randomness);
    add_backend_test(tests, many_draws_have_the_ranks_of_few);
    add_backend_test(tests, each_row_writes_the_top_tokens_that_it_wants);
}
