/* The order of the steps: each preset's, and the caller's own. */
#include "support/support.h"

START_TEST(each_preset_orders_the_filters) {
    const float logits[] = {logf(0.5f), logf(0.3f), logf(0.15f), logf(0.05f)};
    tkd_params params = seeded_params();
    params.top_p = 0.6;
    params.min_p = 0.5;
    ck_assert_uint_eq(kept_set(BACKEND, params, logits, 4), 0x3);
    params.rules = rules_of("vllm"); /* top-p sees the best as 0.5 of the 0.8 that min-p leaves */
    ck_assert_uint_eq(kept_set(BACKEND, params, logits, 4), 0x1);

    params.min_p = 0;
    params.top_k = 2;
    params.rules = rules_of("transformers");
    ck_assert_uint_eq(kept_set(BACKEND, params, logits, 4), 0x1);
    params.rules = rules_of("sglang");
    ck_assert_uint_eq(kept_set(BACKEND, params, logits, 4), 0x3);
    params.top_k = 0;
    params.top_p = 0.5;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 0, 0, 0)), 0x7);

    params.top_p = 0.6;
    params.temperature = 0.5f;
    params.rules = 0;
    ck_assert_uint_eq(kept_set(BACKEND, params, logits, 4), 0x1);
    params.rules = rules_of("llama.cpp");
    assert_close(probs_of(BACKEND, params, logits, 4), FLOATS(25 / 34.0f, 9 / 34.0f, 0, 0));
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

void add_order_tests(TCase *tests) {
    add_backend_test(tests, each_preset_orders_the_filters);
    add_backend_test(tests, a_callers_order);
    add_backend_test(tests, penalties_after_a_filter);
}
