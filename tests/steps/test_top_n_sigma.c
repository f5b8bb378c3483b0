/* The tokens that top-n-sigma keeps, over the whole range of floats. */
#include "support/support.h"

START_TEST(top_n_sigma) {
    tkd_params params = seeded_params();
    params.top_n_sigma = 1.4f; /* sigma is 1.414, without the masked token */
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 1, 2, 3, 4, NONE)), 0x18);
    params.top_n_sigma = 1.42f;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 1, 2, 3, 4, NONE)), 0x1c);
}
END_TEST

START_TEST(top_n_sigma_over_the_whole_range_of_floats) {
    tkd_params params = seeded_params();
    params.temperature = 3e38f;
    params.output = IDS(6); /* by a penalty, since an input so low would be a mask */
    params.presence_penalty = 2e38f;
    params.top_n_sigma = 0.1f; /* sigma is 1.07e38 */
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(2e38f, 0, 0, 0, 0, 0, 0)), 0x01);
    params.top_n_sigma = 1.9f;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(2e38f, 0, 0, 0, 0, 0, 0)), 0x3f);
}
END_TEST

void add_top_n_sigma_tests(TCase *tests) {
    add_backend_test(tests, top_n_sigma);
    add_backend_test(tests, top_n_sigma_over_the_whole_range_of_floats);
}
