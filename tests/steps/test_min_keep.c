/* Which filters keep at least min_keep tokens. */
#include "support/support.h"

START_TEST(min_keep_holds_for_each_filter) {
    for (int filter = 0; filter < 4; filter++) {
        tkd_params params = seeded_params();
        params.min_keep = 3;
        params.top_k = filter == 0;
        params.top_p = filter == 1 ? 0 : 1;
        params.min_p = filter == 2;
        params.epsilon_cutoff = filter == 3 ? 0.9 : 0;
        ck_assert_uint_eq(kept_set(BACKEND, params, FOUR_TOKENS), 0x7);
        params.rules = rules_of("llama.cpp");
        ck_assert_uint_eq(kept_set(BACKEND, params, FOUR_TOKENS), filter ? 0x7 : 0x1);
    }
}
END_TEST

/* Top-p's shortlist is exactly the kept set here, and goes to the draw without being cut. */
START_TEST(min_keep_of_a_long_row) {
    enum { VOCAB = 20000, KEPT = 200 };
    float *logits = temporary(VOCAB, sizeof *logits);
    for (size_t id = 0; id < VOCAB; id++)
        logits[id] = id % 64 == 0 && id / 64 < KEPT ? 0 : -9;
    tkd_params params = seeded_params();
    params.top_p = 0.1;
    params.min_keep = KEPT;
    ck_assert_int_eq(token_at(BACKEND, params, 180.5 / KEPT, logits, VOCAB), 11520);
}
END_TEST

START_TEST(min_keep_is_not_for_top_n_sigma_or_mirostat) {
    tkd_params sigma = seeded_params(), steered = sigma;
    sigma.min_keep = steered.min_keep = 3;
    sigma.top_n_sigma = steered.mirostat_tau = 0.1f;
    ck_assert_uint_eq(count_kept(BACKEND, sigma, FOUR_TOKENS), 1);
    ck_assert_uint_eq(count_kept(BACKEND, steered, FOUR_TOKENS), 1);
}
END_TEST

void add_min_keep_tests(TCase *tests) {
    add_backend_test(tests, min_keep_holds_for_each_filter);
    add_backend_test(tests, min_keep_of_a_long_row);
    add_backend_test(tests, min_keep_is_not_for_top_n_sigma_or_mirostat);
}
