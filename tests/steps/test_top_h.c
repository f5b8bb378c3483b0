/* The tokens that top-h keeps. */
#include "support/support.h"

/* The best 1, 2, 3 and 4 tokens hold 0.29, 0.57, 0.82 and all of the row's entropy. */
START_TEST(top_h) {
    static const double fractions[] = {0.1, 0.56, 0.58, 0.99, 1};
    static const uint64_t kept[] = {0x1, 0x1, 0x3, 0x7, 0xf};
    tkd_params params = seeded_params();
    for (size_t i = 0; i < COUNT(fractions); i++) {
        params.top_h = fractions[i];
        ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(logf(4), logf(3), logf(2), 0)), kept[i]);
    }
    params.top_h = 0.505; /* top-h looks at no more than 100 tokens */
    ck_assert_uint_eq(count_kept(BACKEND, params, temporary(9000, sizeof(float)), 9000), 50);
}
END_TEST

void add_top_h_tests(TCase *tests) { add_backend_test(tests, top_h); }
