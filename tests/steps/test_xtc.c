/* The tokens that XTC removes. */
#include "support/support.h"

START_TEST(xtc) {
    tkd_params params = seeded_params();
    params.xtc_probability = 1;
    assert_close(probs_of(BACKEND, params, FOUR_TOKENS), FLOATS(0, 0, 0.75f, 0.25f));
    params.min_keep = 3;
    ck_assert_uint_eq(kept_set(BACKEND, params, FOUR_TOKENS), 0xf);
    params.min_keep = 0;
    params.xtc_probability = 0.25;
    size_t seen[2] = {0};
    for (params.step = 0; params.step < 1000; params.step++)
        seen[kept_set(BACKEND, params, FOUR_TOKENS) == 0xf]++;
    assert_follows(seen, FLOATS(0.25f, 0.75f));
}
END_TEST

void add_xtc_tests(TCase *tests) { add_backend_test(tests, xtc); }
