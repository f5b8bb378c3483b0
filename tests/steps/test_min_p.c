/* The tokens that min-p keeps, at its exact threshold and after typical sampling. */
#include "support/support.h"

START_TEST(min_p) {
    tkd_params params = seeded_params();
    params.min_p = 0.3;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 2, 1)), 0x6);
    params.min_p = 1;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(2, 1, 2)), 0x5);
    /* Exactly the second token's weight over the best's, since a weight is a float. */
    params.min_p = 0x1.78b564p-2;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, -1)), 0x3);
    params.min_p += 0x1p-45;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, -1)), 0x1);
}
END_TEST

/* Typical removes the best tokens, so min-p keeps some that are far below the row's maximum. */
START_TEST(min_p_measures_from_the_best_typical_token) {
    enum { VOCAB = 4096 };
    const float *logits = make_rows(1, VOCAB, SHAPE_FLAT, 1);
    tkd_params params = seeded_params();
    params.rules = TKD_RULE_TOP_P_OF_WHOLE_ROW | TKD_RULE_TYPICAL_FIRST;
    params.top_p = 0.9;
    params.typical_p = 0.5;
    params.min_p = 0.3;
    const float *probs = probs_of(BACKEND, params, logits, VOCAB);
    float best = NONE, best_kept = NONE;
    for (size_t id = 0; id < VOCAB; id++) {
        best = fmaxf(best, logits[id]);
        best_kept = fmaxf(best_kept, probs[id] > 0 ? logits[id] : NONE);
    }
    ck_assert_float_lt(best_kept, best + logf(0.3f));
    assert_close(probs, probs_of(reference(), params, logits, VOCAB), VOCAB);
}
END_TEST

void add_min_p_tests(TCase *tests) {
    add_backend_test(tests, min_p);
    add_backend_test(tests, min_p_measures_from_the_best_typical_token);
}
