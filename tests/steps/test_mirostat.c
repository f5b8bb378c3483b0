/* The tokens that Mirostat 1 and 2 keep, and how mu is updated. */
#include "support/support.h"

START_TEST(mirostat) {
    tkd_params params = seeded_params();
    params.mirostat_tau = 3;
    params.mirostat_mu = 2;
    assert_close(probs_of(BACKEND, params, FOUR_TOKENS), FLOATS(0.625f, 0.375f, 0, 0));
    params.uniforms = &(double){0.9};
    tkd_batch batch = tkd_batch_of((const float[]){logf(10), logf(6), logf(3), 0}, 1, 4, &params);
    tkd_outputs outputs = tkd_outputs_of(&(int32_t){0}, NULL);
    outputs.mirostat_mu = &(float){0};
    ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_OK);
    assert_close(outputs.mirostat_mu, FLOATS(2 - 0.1f * (-log2f(0.375f) - 3)));
    params.mirostat_tau = 1;
    params.mirostat_mu = 0; /* not started, so mu is 2 * tau */
    ck_assert_uint_eq(kept_set(BACKEND, params, FOUR_TOKENS), 0x3);
    params.mirostat_mu = -5;
    ck_assert_uint_eq(kept_set(BACKEND, params, FOUR_TOKENS), 0x1);
}
END_TEST

START_TEST(mirostat_learns_at_the_given_rate) {
    tkd_params params = seeded_params();
    params.mirostat_tau = 3;
    params.mirostat_mu = 5;
    tkd_batch batch = tkd_batch_of((const float[4]){0}, 1, 4, &params); /* 2 bits of surprise */
    tkd_outputs outputs = tkd_outputs_of(&(int32_t){0}, NULL);
    outputs.mirostat_mu = &(float){0};
    static const float rates[] = {0, 0.25f, 2};
    for (size_t i = 0; i < COUNT(rates); i++) {
        params.mirostat_eta = rates[i];
        ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_OK);
        assert_close(outputs.mirostat_mu, FLOATS(5 + rates[i]));
    }
}
END_TEST

/* Under Zipf's law with exponent 2, k is the root of 2^mu / (1 - 1 / V). */
START_TEST(mirostat_1) {
    float logits[300];
    for (size_t id = 0; id < COUNT(logits); id++)
        logits[id] = -2 * logf((float)id + 1);
    tkd_params params = seeded_params();
    params.mirostat_version = 1;
    params.mirostat_tau = 5;
    ck_assert_uint_eq(count_kept(BACKEND, params, logits, COUNT(logits)), 32);
    params.mirostat_mu = 15;
    ck_assert_uint_eq(count_kept(BACKEND, params, logits, COUNT(logits)), 181);
    params.mirostat_mu = -3;
    ck_assert_uint_eq(count_kept(BACKEND, params, logits, COUNT(logits)), 1);
}
END_TEST

void add_mirostat_tests(TCase *tests) {
    add_backend_test(tests, mirostat);
    add_backend_test(tests, mirostat_learns_at_the_given_rate);
    add_backend_test(tests, mirostat_1);
}
