/* Adaptive-p: its distribution on a small row, and that a token of weight 0 stays out. */
#include "support/support.h"

START_TEST(adaptive_p) {
    const float logits[] = {logf(0.5f), logf(0.2f), NONE, logf(0.3f)};
    tkd_params params = seeded_params();
    params.adaptive_target = 0.25f;
    params.adaptive_mean = 0.3f; /* so the aim is 0.2, and the distances are 1, 0 and 1/3 */
    float far = expf(-5), near = expf(-10 / 12.0f), total = far + 1 + near;
    assert_close(probs_of(BACKEND, params, logits, 4),
                 FLOATS(far / total, 1 / total, 0, near / total));
    int32_t token;
    float mean;
    params.uniforms = &(double){0.5};
    tkd_batch batch = tkd_batch_of(logits, 1, 4, &params);
    tkd_outputs outputs = tkd_outputs_of(&token, NULL);
    outputs.adaptive_mean = &mean;
    ck_assert(tkd_sample(BACKEND, &batch, &outputs) == TKD_OK && token == 1);
    assert_close(&mean, FLOATS(0.29f));
    params.mirostat_tau = 1;
    ck_assert_int_eq(status_of(BACKEND, params, logits, 4), TKD_ERR_ADAPTIVE_P);
}
END_TEST

START_TEST(no_step_revives_a_token_of_weight_0) {
    tkd_params adaptive = seeded_params();
    adaptive.bias = &(tkd_bias){3, -100};
    adaptive.bias_count = 1;
    tkd_params excluding = adaptive;
    adaptive.adaptive_target = 0.3f;
    ck_assert_uint_eq(kept_set(BACKEND, adaptive, FLOATS(2, 1, 0.5f, -1)), 0x7);
    excluding.xtc_probability = 1;
    excluding.xtc_threshold = 0;
    ck_assert_uint_eq(kept_set(BACKEND, excluding, FLOATS(2, 1, 0.5f, -1)), 0x4);
}
END_TEST

void add_adaptive_p_tests(TCase *tests) {
    add_backend_test(tests, adaptive_p);
    add_backend_test(tests, no_step_revives_a_token_of_weight_0);
}
