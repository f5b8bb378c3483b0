/* The tokens that typical sampling keeps, however the row is shifted. */
#include "support/support.h"

START_TEST(typical) {
    tkd_params params = seeded_params();
    params.typical_p = 0.25;
    ck_assert_uint_eq(kept_set(BACKEND, params, FOUR_TOKENS), 0x2);
    params.min_keep = 3;
    ck_assert_uint_eq(kept_set(BACKEND, params, FOUR_TOKENS), 0x7);
    params.min_keep = 0;
    params.typical_p = 0.7;
    assert_close(probs_of(BACKEND, params, FOUR_TOKENS), FLOATS(0.625f, 0.375f, 0, 0));
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(1, 1, 1, 1)), 0xf);
    /* Where typical runs before min-p, it decides the best token that min-p measures from. */
    params.typical_p = 0.25;
    params.min_p = 0.9;
    ck_assert_uint_eq(kept_set(BACKEND, params, FOUR_TOKENS), 0x1);
    params.rules = rules_of("llama.cpp");
    ck_assert_uint_eq(kept_set(BACKEND, params, FOUR_TOKENS), 0x2);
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

void add_typical_tests(TCase *tests) {
    add_backend_test(tests, typical);
    add_backend_test(tests, typical_ignores_a_shift_of_the_row);
}
