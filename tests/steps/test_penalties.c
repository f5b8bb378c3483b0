/* The repetition, frequency and presence penalties, and the bias. */
#include "support/support.h"

START_TEST(repetition_penalty) {
    tkd_params params = seeded_params();
    params.output = IDS(0, 3);
    params.repetition_penalty = 1.5f;
    assert_close(edited_of(BACKEND, params, FLOATS(3, 2, 1, -1)), FLOATS(2, 2, 1, -1.5f));
    params.allowed = IDS(0, 1);
    assert_close(probs_of(BACKEND, params, FLOATS(3, 2, 1, -1)), FLOATS(0.5f, 0.5f, 0, 0));
    params.temperature = 0;
    ck_assert_int_eq(token_of(BACKEND, params, FLOATS(3, 2, 1, -1)), 0);
}
END_TEST

START_TEST(repetition_below_one_needs_a_preset) {
    static const char *const engines[] = {"transformers", "vllm", "llama.cpp", "sglang"};
    tkd_params params = seeded_params();
    params.repetition_penalty = 0.9f;
    ck_assert_int_eq(status_of(BACKEND, params, FLOATS(1, 2)), TKD_ERR_REPETITION_PENALTY);
    for (size_t i = 0; i < COUNT(engines); i++) {
        params.rules = rules_of(engines[i]);
        ck_assert_int_eq(status_of(BACKEND, params, FLOATS(1, 2)), TKD_OK);
    }
}
END_TEST

START_TEST(repetition_applies_once) {
    tkd_params params = seeded_params();
    params.temperature = 0;
    params.output = IDS(0, 0, 0);
    params.repetition_penalty = 1.25f;
    ck_assert_int_eq(token_of(BACKEND, params, FLOATS(4, 3)), 0);
}
END_TEST

static tkd_params with_history(uint32_t rules) {
    static const int32_t prompt[] = {0, 0, 1}, output[] = {1, 2, 2};
    tkd_params params = seeded_params();
    params.rules = rules;
    params.prompt = (tkd_ids){prompt, 3};
    params.output = (tkd_ids){output, 3};
    params.repetition_penalty = 2;
    params.frequency_penalty = 0.5f;
    params.presence_penalty = 0.25f;
    return params;
}

START_TEST(what_each_penalty_counts) {
    const float logits[] = {8, 8, -8, 8};
    tkd_params params = with_history(0);
    assert_close(edited_of(BACKEND, params, logits, 4), FLOATS(4, 3.25f, -17.25f, 8));
    params = with_history(TKD_RULE_REPETITION_SKIPS_PROMPT);
    assert_close(edited_of(BACKEND, params, logits, 4), FLOATS(8, 3.25f, -17.25f, 8));
    params = with_history(TKD_RULE_FREQUENCY_COUNTS_PROMPT);
    assert_close(edited_of(BACKEND, params, logits, 4), FLOATS(2.75f, 2.75f, -17.25f, 8));
    params.penalty_window = 5;
    assert_close(edited_of(BACKEND, params, logits, 4), FLOATS(3.25f, 2.75f, -17.25f, 8));
    params.penalty_window = 1;
    assert_close(edited_of(BACKEND, params, logits, 4), FLOATS(8, 8, -16.75f, 8));
}
END_TEST

START_TEST(ids_that_are_not_tokens) {
    static const char *const presets[] = {"transformers", "vllm", "llama.cpp", "sglang"};
    const float logits[] = {2, 1, 0.5f, -1};
    tkd_params params = seeded_params();
    params.output = IDS(0, -200, 4, INT32_MIN, INT32_MAX, 3);
    params.repetition_penalty = 2;
    ck_assert_int_eq(status_of(BACKEND, params, logits, 4), TKD_ERR_OUTPUT);
    for (size_t i = 0; i < COUNT(presets); i++) {
        params.rules = rules_of(presets[i]);
        assert_close(edited_of(BACKEND, params, logits, 4), FLOATS(1, 1, 0.5f, -2));
    }
    params.penalty_window = 5; /* ids that are not tokens take up room in the window */
    assert_close(edited_of(BACKEND, params, logits, 4), FLOATS(2, 1, 0.5f, -2));

    /* 7 was followed by 1 and by -1. Though 7 and 8 are both no token, they do not match. */
    params.repetition_penalty = 1;
    params.output = IDS(7, 1, 7, -1, 8, 2, 7);
    params.no_repeat_ngram_size = 2;
    assert_close(edited_of(BACKEND, params, logits, 4), FLOATS(2, NONE, 0.5f, -1));
    params.no_repeat_ngram_size = 0;
    params.dry_multiplier = 3;
    params.dry_allowed_length = 1;
    params.dry_breakers = (tkd_sequences){IDS(3).ids, IDS(1).ids, 1};
    assert_close(edited_of(BACKEND, params, logits, 4), FLOATS(2, -2, 0.5f, -1));
    params.banned = IDS(4); /* only a history may hold ids that are not tokens */
    ck_assert_int_eq(status_of(BACKEND, params, logits, 4), TKD_ERR_BANNED);
}
END_TEST

START_TEST(the_window_of_64) {
    int32_t output[65] = {1, 2};
    tkd_params params = seeded_params();
    params.rules = rules_of("llama.cpp");
    params.output = (tkd_ids){output, 65};
    params.repetition_penalty = 2;
    assert_close(edited_of(BACKEND, params, FLOATS(8, 8, 8)), FLOATS(4, 8, 4));
    params.penalty_window = -1;
    assert_close(edited_of(BACKEND, params, FLOATS(8, 8, 8)), FLOATS(4, 4, 4));
}
END_TEST

START_TEST(bias_before_or_after_the_penalties) {
    tkd_params params = seeded_params();
    params.output = IDS(0);
    params.repetition_penalty = 2;
    params.bias = (const tkd_bias[]){{0, 1}, {1, NONE}, {0, 3}};
    params.bias_count = 3;
    assert_close(edited_of(BACKEND, params, FLOATS(4, NAN, 1)), FLOATS(4, NONE, 1));
    params.rules = rules_of("sglang");
    assert_close(edited_of(BACKEND, params, FLOATS(4, NAN, 1)), FLOATS(6, NONE, 1));
    params.bias = &(tkd_bias){0, INFINITY};
    params.bias_count = 1;
    ck_assert_int_eq(status_of(BACKEND, params, FLOATS(1, 2)), TKD_ERR_BIAS);
    params.bias = &(tkd_bias){0, NAN};
    ck_assert_int_eq(status_of(BACKEND, params, FLOATS(1, 2)), TKD_ERR_BIAS);
}
END_TEST

START_TEST(a_penalty_cannot_unmask) {
    tkd_params params = seeded_params();
    params.output = IDS(0, 0);
    params.frequency_penalty = -3e38f;
    ck_assert_int_eq(token_of(BACKEND, params, FLOATS(NONE, 1)), 1);
    ck_assert_int_eq(status_of(BACKEND, params, FLOATS(0, 1)), TKD_ERR_INFINITY);
}
END_TEST

void add_penalties_tests(TCase *tests) {
    add_backend_test(tests, repetition_penalty);
    add_backend_test(tests, repetition_below_one_needs_a_preset);
    add_backend_test(tests, repetition_applies_once);
    add_backend_test(tests, what_each_penalty_counts);
    add_backend_test(tests, ids_that_are_not_tokens);
    add_backend_test(tests, the_window_of_64);
    add_backend_test(tests, bias_before_or_after_the_penalties);
    add_backend_test(tests, a_penalty_cannot_unmask);
}
