/* The further samplers on rows worked out by hand. The engine tests compare them with the engines.
 */
#include "support.h"

#include <float.h>

/* Entropy 1.142; -log p is 0.69, 1.20, 1.90 and 3.00. */
#define ROW FLOATS(logf(0.5f), logf(0.3f), logf(0.15f), logf(0.05f))

START_TEST(typical) {
    tkd_params params = seeded_params();
    params.typical_p = 0.25;
    ck_assert_uint_eq(kept_set(BACKEND, params, ROW), 0x2);
    params.min_keep = 3;
    ck_assert_uint_eq(kept_set(BACKEND, params, ROW), 0x7);
    params.min_keep = 0;
    params.typical_p = 0.7;
    assert_close(probs_of(BACKEND, params, ROW), FLOATS(0.625f, 0.375f, 0, 0));
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(1, 1, 1, 1)), 0xf);
    /* Before min-p, it sets the best token that min-p measures from. */
    params.typical_p = 0.25;
    params.min_p = 0.9;
    ck_assert_uint_eq(kept_set(BACKEND, params, ROW), 0x1);
    params.rules = rules_of("llama.cpp");
    ck_assert_uint_eq(kept_set(BACKEND, params, ROW), 0x2);
}
END_TEST

START_TEST(typical_ignores_a_shift_of_the_row) {
    tkd_params params = seeded_params();
    params.typical_p = 0.6;
    for (uint64_t seed = 0; seed < 200; seed++) {
        float *logits = make_rows(1, 60, SHAPE_FLAT, seed), shifted[60];
        for (size_t id = 0; id < 60; id++) {
            shifted[id] = logits[id] - 100000;
            logits[id] = shifted[id] + 100000;
        }
        ck_assert(kept_set(BACKEND, params, shifted, 60) == kept_set(BACKEND, params, logits, 60));
    }
}
END_TEST

/* Typical removes the best tokens, so min-p keeps some that are far below the row's maximum. */
START_TEST(min_p_measures_from_the_best_typical_token) {
    enum { VOCAB = 4096 };
    const float *logits = make_rows(1, VOCAB, SHAPE_FLAT, 1);
    tkd_params params = seeded_params();
    params.rules = TKD_RULE_TOP_P_OF_WHOLE_ROW | TKD_RULE_TYPICAL_FIRST;
    params.top_p = 0.9;
    params.typical_p = 0.5;
    params.min_p = 0.3;
    const float *probs = probs_of(BACKEND, params, logits, VOCAB);
    float best = NONE, best_kept = NONE;
    for (size_t id = 0; id < VOCAB; id++) {
        best = fmaxf(best, logits[id]);
        best_kept = fmaxf(best_kept, probs[id] > 0 ? logits[id] : NONE);
    }
    ck_assert_float_lt(best_kept, best + logf(0.3f));
    assert_close(probs, probs_of(reference(), params, logits, VOCAB), VOCAB);
}
END_TEST

START_TEST(epsilon_and_eta) {
    tkd_params params = seeded_params();
    params.epsilon_cutoff = 0.2;
    ck_assert_uint_eq(kept_set(BACKEND, params, ROW), 0x3);
    params.epsilon_cutoff = 0.9;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(1, 0, 1)), 0x5);
    params.epsilon_cutoff = 0;
    params.eta_cutoff = 0.2; /* sqrt(0.2) * exp(-1.142) = 0.143 */
    ck_assert_uint_eq(kept_set(BACKEND, params, ROW), 0x7);
}
END_TEST

START_TEST(min_keep_holds_for_each_filter) {
    for (int filter = 0; filter < 4; filter++) {
        tkd_params params = seeded_params();
        params.min_keep = 3;
        params.top_k = filter == 0;
        params.top_p = filter == 1 ? 0 : 1;
        params.min_p = filter == 2;
        params.epsilon_cutoff = filter == 3 ? 0.9 : 0;
        ck_assert_uint_eq(kept_set(BACKEND, params, ROW), 0x7);
        params.rules = rules_of("llama.cpp");
        ck_assert_uint_eq(kept_set(BACKEND, params, ROW), filter ? 0x7 : 0x1);
    }
}
END_TEST

/* Top-p's head is then exactly the answer, and goes to the draw without being cut. */
START_TEST(min_keep_of_a_long_row) {
    enum { VOCAB = 20000, KEPT = 200 };
    float *logits = temporary(VOCAB, sizeof *logits);
    for (size_t id = 0; id < VOCAB; id++)
        logits[id] = id % 64 == 0 && id / 64 < KEPT ? 0 : -9;
    tkd_params params = seeded_params();
    params.top_p = 0.1;
    params.min_keep = KEPT;
    ck_assert_int_eq(token_at(BACKEND, params, 180.5 / KEPT, logits, VOCAB), 11520);
}
END_TEST

START_TEST(sequence_bans) {
    tkd_params params = seeded_params();
    params.prompt = IDS(0, 1, 2, 3);
    params.output = IDS(1, 3, 0, 1);
    const uint64_t kept[] = {0x1f, 0x10, 0x13, 0x1b, 0x1f};
    for (int32_t size = 0; size < 5; size++) {
        params.no_repeat_ngram_size = size;
        ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 0, 0, 0, 0)), kept[size]);
    }
    params.bad_words = (tkd_sequences){IDS(4, 0, 1, 2, 3, 1, 0).ids, IDS(1, 3, 3).ids, 3};
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 0, 0, 0, 0)), 0x0b);
    params.prompt = IDS(0);
    params.output = IDS(1);
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 0, 0, 0, 0)), 0x0b);
    params.rules = rules_of("vllm");
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 0, 0, 0, 0)), 0x0f);
}
END_TEST

START_TEST(top_n_sigma) {
    tkd_params params = seeded_params();
    params.top_n_sigma = 1.4f; /* sigma is 1.414, without the masked token */
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 1, 2, 3, 4, NONE)), 0x18);
    params.top_n_sigma = 1.42f;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 1, 2, 3, 4, NONE)), 0x1c);
}
END_TEST

START_TEST(xtc) {
    tkd_params params = seeded_params();
    params.xtc_probability = 1;
    assert_close(probs_of(BACKEND, params, ROW), FLOATS(0, 0, 0.75f, 0.25f));
    params.min_keep = 3;
    ck_assert_uint_eq(kept_set(BACKEND, params, ROW), 0xf);
    params.min_keep = 0;
    params.xtc_probability = 0.25;
    size_t seen[2] = {0};
    for (params.step = 0; params.step < 1000; params.step++)
        seen[kept_set(BACKEND, params, ROW) == 0xf]++;
    assert_follows(seen, FLOATS(0.25f, 0.75f));
}
END_TEST

START_TEST(dry) {
    const float logits[5] = {0};
    tkd_params params = seeded_params();
    params.prompt = IDS(0, 1, 2, 3, 1, 2);
    params.output = IDS(4, 0, 1, 2);
    params.dry_multiplier = 1;
    params.dry_base = 3;
    assert_close(edited_of(BACKEND, params, logits, 5), FLOATS(0, 0, 0, -3, -1));
    params.dry_window = 7;
    assert_close(edited_of(BACKEND, params, logits, 5), FLOATS(0, 0, 0, 0, -1));
    params.dry_window = 0;
    params.dry_breakers = (tkd_sequences){IDS(4, 0).ids, IDS(2).ids, 1};
    assert_close(edited_of(BACKEND, params, logits, 5), FLOATS(0, 0, 0, -1, -1));
    params.dry_breakers.lengths = IDS(1).ids;
    assert_close(edited_of(BACKEND, params, logits, 5), FLOATS(0, 0, 0, -3, 0));
}
END_TEST

START_TEST(a_repeat_longer_than_the_limit) {
    tkd_params params = seeded_params();
    params.output = (tkd_ids){temporary(TKD_MAX_MATCH + 300, sizeof(int32_t)), TKD_MAX_MATCH + 300};
    params.dry_multiplier = 1;
    params.dry_base = 2;
    params.dry_allowed_length = TKD_MAX_MATCH - 3;
    assert_close(edited_of(BACKEND, params, FLOATS(0, 0)), FLOATS(-8, 0));
    params.no_repeat_ngram_size = TKD_MAX_MATCH;
    assert_close(edited_of(BACKEND, params, FLOATS(0, 0)), FLOATS(NONE, 0));
}
END_TEST

START_TEST(dynamic_temperature) {
    tkd_params params = seeded_params(), fixed = params;
    params.dynatemp_range = 0.5f;
    params.dynatemp_exponent = 2;
    fixed.temperature = 0.5f + powf(1.14212f / logf(4), 2);
    assert_close(probs_of(BACKEND, params, ROW), probs_of(BACKEND, fixed, ROW), 4);
}
END_TEST

START_TEST(mirostat) {
    tkd_params params = seeded_params();
    params.mirostat_tau = 3;
    params.mirostat_mu = 2;
    assert_close(probs_of(BACKEND, params, ROW), FLOATS(0.625f, 0.375f, 0, 0));
    params.uniforms = &(double){0.9};
    tkd_batch batch = tkd_batch_of((const float[]){logf(10), logf(6), logf(3), 0}, 1, 4, &params);
    tkd_outputs outputs = tkd_outputs_of(&(int32_t){0}, NULL);
    outputs.mirostat_mu = &(float){0};
    ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_OK);
    assert_close(outputs.mirostat_mu, FLOATS(2 - 0.1f * (-log2f(0.375f) - 3)));
    params.mirostat_tau = 1;
    params.mirostat_mu = 0; /* not started, so 2 */
    ck_assert_uint_eq(kept_set(BACKEND, params, ROW), 0x3);
    params.mirostat_mu = -5;
    ck_assert_uint_eq(kept_set(BACKEND, params, ROW), 0x1);
}
END_TEST

START_TEST(mirostat_learns_at_the_given_rate) {
    tkd_params params = seeded_params();
    params.mirostat_tau = 3;
    params.mirostat_mu = 5;
    tkd_batch batch = tkd_batch_of((const float[4]){0}, 1, 4, &params); /* 2 bits of surprise */
    tkd_outputs outputs = tkd_outputs_of(&(int32_t){0}, NULL);
    outputs.mirostat_mu = &(float){0};
    static const float rates[] = {0, 0.25f, 2};
    for (size_t i = 0; i < COUNT(rates); i++) {
        params.mirostat_eta = rates[i];
        ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_OK);
        assert_close(outputs.mirostat_mu, FLOATS(5 + rates[i]));
    }
}
END_TEST

START_TEST(top_n_sigma_over_the_whole_range_of_floats) {
    tkd_params params = seeded_params();
    params.temperature = 3e38f;
    params.output = IDS(6); /* an input so low would be a mask */
    params.presence_penalty = 2e38f;
    params.top_n_sigma = 0.1f; /* sigma is 1.07e38 */
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(2e38f, 0, 0, 0, 0, 0, 0)), 0x01);
    params.top_n_sigma = 1.9f;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(2e38f, 0, 0, 0, 0, 0, 0)), 0x3f);
}
END_TEST

START_TEST(no_step_revives_a_token_of_weight_0) {
    tkd_params adaptive = seeded_params();
    adaptive.bias = &(tkd_bias){3, -100};
    adaptive.bias_count = 1;
    tkd_params excluding = adaptive;
    adaptive.adaptive_target = 0.3f;
    ck_assert_uint_eq(kept_set(BACKEND, adaptive, FLOATS(2, 1, 0.5f, -1)), 0x7);
    excluding.xtc_probability = 1;
    excluding.xtc_threshold = 0;
    ck_assert_uint_eq(kept_set(BACKEND, excluding, FLOATS(2, 1, 0.5f, -1)), 0x4);
}
END_TEST

START_TEST(min_keep_is_not_for_top_n_sigma_or_mirostat) {
    tkd_params sigma = seeded_params(), steered = sigma;
    sigma.min_keep = steered.min_keep = 3;
    sigma.top_n_sigma = steered.mirostat_tau = 0.1f;
    ck_assert_uint_eq(count_kept(BACKEND, sigma, ROW), 1);
    ck_assert_uint_eq(count_kept(BACKEND, steered, ROW), 1);
}
END_TEST

START_TEST(a_callers_order) {
    tkd_params params = seeded_params();
    params.temperature = 2;
    params.min_p = 0.6;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(logf(4), logf(3), logf(2), 0)),
                      0x7); /* the roots of 0.75 and 0.5 pass */
    params.order[0] = TKD_STEP_MIN_P;
    float root = sqrtf(0.75f);
    assert_close(probs_of(BACKEND, params, FLOATS(logf(4), logf(3), logf(2), 0)),
                 FLOATS(1 / (1 + root), root / (1 + root), 0, 0));
    params.order[0] = TKD_STEP_TEMPERATURE;
    params.rules = TKD_RULE_TEMPERATURE_LAST;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(logf(4), logf(3), logf(2), 0)), 0x7);

    params = seeded_params(); /* a greedy step takes the best that is left */
    params.temperature = 0;
    params.xtc_probability = 1;
    params.xtc_threshold = 0.25;
    ck_assert_int_eq(token_of(BACKEND, params, FLOATS(logf(4), logf(3), logf(2), 0)), 0);
    params.order[0] = TKD_STEP_XTC;
    ck_assert_int_eq(token_of(BACKEND, params, FLOATS(logf(4), logf(3), logf(2), 0)), 1);
}
END_TEST

START_TEST(penalties_after_a_filter) {
    tkd_params params = seeded_params();
    params.output = IDS(0);
    params.top_k = 2;
    params.presence_penalty = logf(4);
    assert_close(probs_of(BACKEND, params, FLOATS(logf(4), logf(3), logf(2), 0)),
                 FLOATS(0, 0.6f, 0.4f, 0));
    params.order[0] = TKD_STEP_TOP_K;
    params.order[1] = TKD_STEP_PENALTIES;
    assert_close(probs_of(BACKEND, params, FLOATS(logf(4), logf(3), logf(2), 0)),
                 FLOATS(0.25f, 0.75f, 0, 0));
    assert_close(edited_of(BACKEND, params, FLOATS(logf(4), logf(3))), FLOATS(0, logf(3)));

    params.temperature = 0.5f; /* the weights are 16 and 9 when the penalty divides one by 4 */
    params.order[0] = TKD_STEP_TEMPERATURE;
    assert_close(probs_of(BACKEND, params, FLOATS(logf(4), logf(3))), FLOATS(4.0f / 13, 9.0f / 13));
}
END_TEST

/* The four hold 0.29, 0.57, 0.82 and all of their entropy. */
START_TEST(top_h) {
    static const double shares[] = {0.1, 0.56, 0.58, 0.99, 1};
    static const uint64_t kept[] = {0x1, 0x1, 0x3, 0x7, 0xf};
    tkd_params params = seeded_params();
    for (size_t i = 0; i < COUNT(shares); i++) {
        params.top_h = shares[i];
        ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(logf(4), logf(3), logf(2), 0)), kept[i]);
    }
    params.top_h = 0.505; /* it looks at no more than 100 */
    ck_assert_uint_eq(count_kept(BACKEND, params, temporary(9000, sizeof(float)), 9000), 50);
}
END_TEST

/* Under Zipf's law with exponent 2, k is the root of 2^mu / (1 - 1 / V). */
START_TEST(mirostat_1) {
    float logits[300];
    for (size_t id = 0; id < COUNT(logits); id++)
        logits[id] = -2 * logf((float)id + 1);
    tkd_params params = seeded_params();
    params.mirostat_version = 1;
    params.mirostat_tau = 5;
    ck_assert_uint_eq(count_kept(BACKEND, params, logits, COUNT(logits)), 32);
    params.mirostat_mu = 15;
    ck_assert_uint_eq(count_kept(BACKEND, params, logits, COUNT(logits)), 181);
    params.mirostat_mu = -3;
    ck_assert_uint_eq(count_kept(BACKEND, params, logits, COUNT(logits)), 1);
}
END_TEST

START_TEST(adaptive_p) {
    const float logits[] = {logf(0.5f), logf(0.2f), NONE, logf(0.3f)};
    tkd_params params = seeded_params();
    params.adaptive_target = 0.25f;
    params.adaptive_mean = 0.3f; /* so it aims at 0.2, and the distances are 1, 0 and 1/3 */
    float far = expf(-5), near = expf(-10 / 12.0f), total = far + 1 + near;
    assert_close(probs_of(BACKEND, params, logits, 4),
                 FLOATS(far / total, 1 / total, 0, near / total));
    int32_t token;
    float mean;
    params.uniforms = &(double){0.5};
    tkd_batch batch = tkd_batch_of(logits, 1, 4, &params);
    tkd_outputs outputs = tkd_outputs_of(&token, NULL);
    outputs.adaptive_mean = &mean;
    ck_assert(tkd_sample(BACKEND, &batch, &outputs) == TKD_OK && token == 1);
    assert_close(&mean, FLOATS(0.29f));
    params.mirostat_tau = 1;
    ck_assert_int_eq(status_of(BACKEND, params, logits, 4), TKD_ERR_ADAPTIVE_P);
}
END_TEST

void add_samplers_tests(TCase *tests) {
    add_backend_test(tests, typical);
    add_backend_test(tests, typical_ignores_a_shift_of_the_row);
    add_backend_test(tests, min_p_measures_from_the_best_typical_token);
    add_backend_test(tests, epsilon_and_eta);
    add_backend_test(tests, min_keep_holds_for_each_filter);
    add_backend_test(tests, min_keep_of_a_long_row);
    add_backend_test(tests, sequence_bans);
    add_backend_test(tests, top_n_sigma);
    add_backend_test(tests, xtc);
    add_backend_test(tests, dry);
    add_backend_test(tests, a_repeat_longer_than_the_limit);
    add_backend_test(tests, dynamic_temperature);
    add_backend_test(tests, mirostat);
    add_backend_test(tests, mirostat_learns_at_the_given_rate);
    add_backend_test(tests, top_n_sigma_over_the_whole_range_of_floats);
    add_backend_test(tests, no_step_revives_a_token_of_weight_0);
    add_backend_test(tests, min_keep_is_not_for_top_n_sigma_or_mirostat);
    add_backend_test(tests, a_callers_order);
    add_backend_test(tests, penalties_after_a_filter);
    add_backend_test(tests, top_h);
    add_backend_test(tests, mirostat_1);
    add_backend_test(tests, adaptive_p);
}
