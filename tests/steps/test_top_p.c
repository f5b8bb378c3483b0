/* The tokens that top-p keeps: among ties, at the ends of its range, and after top-k. */
#include "support/support.h"

START_TEST(softmax_and_top_p) {
    tkd_params params = seeded_params();
    assert_close(probs_of(BACKEND, params, FLOATS(2, 1, 0)),
                 FLOATS(0.665241f, 0.244728f, 0.090031f));
    params.top_p = 0.8;
    assert_close(probs_of(BACKEND, params, FLOATS(2, 1, 0)), FLOATS(0.731059f, 0.268941f, 0));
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

START_TEST(top_p_at_its_ends) {
    tkd_params params = seeded_params();
    params.top_p = 1e-8;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 2, 1)), 0x2);
    params.top_p = 0;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 2, 1)), 0x2);
    params.top_p = 0.9999999;
    ck_assert_uint_eq(count_kept(BACKEND, params, temporary(41, sizeof(float)), 41), 41);
}
END_TEST

START_TEST(top_p_is_a_fraction_of_the_top_k) {
    tkd_params params = seeded_params();
    params.top_k = 2;
    params.top_p = 0.7;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(3, 2, 1, 0)), 0x1);
}
END_TEST

void add_top_p_tests(TCase *tests) {
    add_backend_test(tests, softmax_and_top_p);
    add_backend_test(tests, top_p_among_equals);
    add_backend_test(tests, top_p_at_its_ends);
    add_backend_test(tests, top_p_is_a_fraction_of_the_top_k);
}
