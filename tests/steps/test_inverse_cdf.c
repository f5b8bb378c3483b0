/* The default draw, by the inverse CDF: which token each uniform and each seed selects. */
#include "support/support.h"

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

START_TEST(the_last_uniform_skips_masked_tokens) {
    float logits[64] = {0};
    for (size_t id = 41; id < 64; id++)
        logits[id] = NONE;
    ck_assert_int_eq(token_at(BACKEND, seeded_params(), ALMOST_ONE, logits, 64), 40);
}
END_TEST

START_TEST(a_long_tail_keeps_its_mass) {
    float *logits = temporary(131072, sizeof *logits);
    for (size_t id = 1; id < 131072; id++)
        logits[id] = -17;
    tkd_params params = seeded_params();
    ck_assert_float_eq_tol(1 - probs_of(BACKEND, params, logits, 131072)[0], 0.005397f, 2e-6f);
    ck_assert_int_eq(token_at(BACKEND, params, 0.9945, logits, 131072), 0);
    ck_assert_int_gt(token_at(BACKEND, params, 0.9947, logits, 131072), 0);
}
END_TEST

void add_inverse_cdf_tests(TCase *tests) {
    add_backend_test(tests, the_draw_runs_in_vocabulary_order);
    add_backend_test(tests, seeded_draws);
    add_backend_test(tests, the_last_uniform_skips_masked_tokens);
    add_backend_test(tests, a_long_tail_keeps_its_mass);
}
