/* The temperature at its extremes, ties under greedy sampling, and dynamic temperature. */
#include "support/support.h"

START_TEST(tiny_temperatures) {
    static const float temperatures[] = {1e-4f, 1e-37f, 1e-45f};
    tkd_params params = seeded_params();
    for (size_t i = 0; i < COUNT(temperatures); i++) {
        params.temperature = temperatures[i];
        ck_assert_int_eq(token_at(BACKEND, params, 0, FLOATS(39, 40, 38)), 1);
        ck_assert_int_eq(token_at(BACKEND, params, ALMOST_ONE, FLOATS(39, 40, 38)), 1);
    }
}
END_TEST

START_TEST(greedy_takes_the_first_of_equals) {
    tkd_params params = seeded_params();
    params.temperature = 0;
    ck_assert_int_eq(token_of(BACKEND, params, FLOATS(-0.0f, 0.0f)), 0);
    float logits[40] = {[7] = 1, [16] = 1};
    ck_assert_int_eq(token_of(BACKEND, params, logits, 40), 7);
}
END_TEST

/* A documented limit: logit - max is taken in f32, before the temperature. */
START_TEST(a_gap_wider_than_a_float_holds) {
    tkd_params params = seeded_params();
    params.temperature = 3e38f;
    assert_close(probs_of(BACKEND, params, FLOATS(3e38f, -3e38f)), FLOATS(1, 0));
    assert_close(probs_of(BACKEND, params, FLOATS(3e38f, 0)), FLOATS(0.7310586f, 0.2689414f));
}
END_TEST

START_TEST(dynamic_temperature) {
    tkd_params params = seeded_params(), fixed = params;
    params.dynatemp_range = 0.5f;
    params.dynatemp_exponent = 2;
    fixed.temperature = 0.5f + powf(1.14212f / logf(4), 2);
    assert_close(probs_of(BACKEND, params, FOUR_TOKENS), probs_of(BACKEND, fixed, FOUR_TOKENS), 4);
}
END_TEST

void add_temperature_tests(TCase *tests) {
    add_backend_test(tests, tiny_temperatures);
    add_backend_test(tests, greedy_takes_the_first_of_equals);
    add_backend_test(tests, a_gap_wider_than_a_float_holds);
    add_backend_test(tests, dynamic_temperature);
}
