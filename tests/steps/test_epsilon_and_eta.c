/* The tokens that the epsilon and eta cutoffs keep. */
#include "support/support.h"

START_TEST(epsilon_and_eta) {
    tkd_params params = seeded_params();
    params.epsilon_cutoff = 0.2;
    ck_assert_uint_eq(kept_set(BACKEND, params, FOUR_TOKENS), 0x3);
    params.epsilon_cutoff = 0.9;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(1, 0, 1)), 0x5);
    params.epsilon_cutoff = 0;
    params.eta_cutoff = 0.2; /* sqrt(0.2) * exp(-1.142) = 0.143 */
    ck_assert_uint_eq(kept_set(BACKEND, params, FOUR_TOKENS), 0x7);
}
END_TEST

void add_epsilon_and_eta_tests(TCase *tests) { add_backend_test(tests, epsilon_and_eta); }
