/* Small rows whose answers follow from the definitions. */
#include "support.h"

START_TEST(softmax_and_top_p) {
    tkd_params params = seeded_params();
    assert_close(probs_of(BACKEND, params, FLOATS(2, 1, 0)),
                 FLOATS(0.665241f, 0.244728f, 0.090031f));
    params.top_p = 0.8;
    assert_close(probs_of(BACKEND, params, FLOATS(2, 1, 0)), FLOATS(0.731059f, 0.268941f, 0));
}
END_TEST

START_TEST(the_draw_runs_in_vocabulary_order) {
    tkd_params params = seeded_params();
    ck_assert_int_eq(token_at(BACKEND, params, 0, FLOATS(NONE, 0, NONE, 0)), 1);
    ck_assert_int_eq(token_at(BACKEND, params, 0.5, FLOATS(NONE, 0, NONE, 0)), 3);
    ck_assert_int_eq(token_at(BACKEND, params, nextafter(0.5, 0), FLOATS(NONE, 0, NONE, 0)), 1);
    ck_assert_int_eq(token_at(BACKEND, params, 0.01, FLOATS(0, 1, 2)), 0);
    /* The double nearest 1/3 is below it, and the product is not rounded. */
    ck_assert_int_eq(token_at(BACKEND, params, 1.0 / 3, FLOATS(0, 0, 0)), 0);
}
END_TEST

START_TEST(top_p_among_equals) {
    tkd_params params = seeded_params();
    params.top_p = 0.5;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 0, 0, 0)), 0x3);
    params.top_p = 0.8;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 0, 0, 0, 0)), 0xf);
    ck_assert_uint_eq(count_kept(BACKEND, params, temporary(50000, sizeof(float)), 50000), 40000);
}
END_TEST

START_TEST(seeded_draws) {
    enum { DRAWS = 8192 };
    const float logits[] = {NONE, logf(2), NONE, 0};
    tkd_params params = seeded_params();
    size_t seen[4] = {0};
    for (params.step = 0; params.step < DRAWS; params.step++)
        seen[token_of(BACKEND, params, logits, 4)]++;
    assert_follows(seen, FLOATS(0, 2.0f / 3, 0, 1.0f / 3));
}
END_TEST

START_TEST(top_k) {
    tkd_params params = seeded_params();
    params.top_k = 100;
    ck_assert_uint_eq(count_kept(BACKEND, params, make_rows(1, 65, SHAPE_FLAT, 1), 65), 65);
    params.top_k = 2;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(2, 1, 1, 1)), 0x3);
    params.rules = TKD_RULE_TOP_K_KEEPS_TIES;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(2, 1, 1, 1)), 0xf);
}
END_TEST

START_TEST(min_p) {
    tkd_params params = seeded_params();
    params.min_p = 0.3;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 2, 1)), 0x6);
    params.min_p = 1;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(2, 1, 2)), 0x5);
    /* The probability of the second token, exactly: its weight is a float. */
    params.min_p = 0x1.78b564p-2;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, -1)), 0x3);
    params.min_p += 0x1p-45;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, -1)), 0x1);
}
END_TEST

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

START_TEST(allow_lists) {
    const float *logits = make_rows(1, 50000, SHAPE_FLAT, 1);
    tkd_params params = seeded_params();
    params.allowed = IDS(49999, 0, 5, 64, 63, 1000, 1001, 20000, 7, 31, 32);
    ck_assert_uint_eq(count_kept(BACKEND, params, logits, 50000), 11);
    params.allowed.count = 0;
    ck_assert_int_eq(status_of(BACKEND, params, logits, 50000), TKD_ERR_ALLOWED);
    params.allowed.ids = NULL;
    ck_assert_int_eq(status_of(BACKEND, params, logits, 50000), TKD_ERR_ALLOWED);
}
END_TEST

START_TEST(smallest_inputs) {
    tkd_params params = seeded_params();
    tkd_batch batch = tkd_batch_of(NULL, 0, 10, &params);
    tkd_outputs outputs = tkd_outputs_of(NULL, NULL);
    ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_OK);
    ck_assert_int_eq(tkd_probs(BACKEND, &batch, NULL, NULL), TKD_OK);
    ck_assert_int_eq(token_of(BACKEND, params, FLOATS(-3)), 0);
}
END_TEST

void add_definitions_tests(TCase *tests) {
    add_backend_test(tests, softmax_and_top_p);
    add_backend_test(tests, the_draw_runs_in_vocabulary_order);
    add_backend_test(tests, top_p_among_equals);
    add_backend_test(tests, seeded_draws);
    add_backend_test(tests, top_k);
    add_backend_test(tests, min_p);
    add_backend_test(tests, repetition_penalty);
    add_backend_test(tests, repetition_below_one_needs_a_preset);
    add_backend_test(tests, allow_lists);
    add_backend_test(tests, smallest_inputs);
}
