/* A score's gradient, against differences of the score. tests/engines compares it with PyTorch's.
 */
#include "math/gradient.h"
#include "support/support.h"

enum { VOCAB = 70, WIDTH = 72 };

static const float of_logprob = -0.7f, of_entropy = 0.4f;

static double objective(tkd_context *context, const tkd_params *params, const float *logits,
                        int32_t token, float *gradient) {
    float logprob, entropy;
    tkd_batch batch = tkd_batch_of(logits, 1, VOCAB, params);
    tkd_outputs outputs = tkd_outputs_of(NULL, NULL);
    outputs.logprobs = &logprob;
    outputs.entropy = &entropy;
    outputs.gradient = gradient;
    outputs.gradient_width = WIDTH;
    outputs.logprob_weights = gradient ? &of_logprob : NULL;
    outputs.entropy_weights = gradient ? &of_entropy : NULL;
    ck_assert_int_eq(tkd_score(context, &batch, &token, &outputs), TKD_OK);
    return (double)of_logprob * logprob + (double)of_entropy * entropy;
}

static void compare(tkd_context *context, tkd_params params) {
    float logits[VOCAB], gradient[WIDTH], step = 1.0f / 128;
    for (size_t id = 0; id < VOCAB; id++)
        logits[id] =
            1.25f - (float)(id < 8 ? id : 8 + id % 5) / 2; /* no step crosses a cut, or 0 */
    memset(gradient, 0x5a, sizeof gradient);
    objective(context, &params, logits, 1, gradient);
    for (size_t id = 0; id < VOCAB; id++) {
        logits[id] += step;
        double above = objective(context, &params, logits, 1, NULL);
        logits[id] -= 2 * step;
        double slope = (above - objective(context, &params, logits, 1, NULL)) / (2 * step);
        logits[id] += step;
        ck_assert_msg(fabs(slope - gradient[id]) < 2e-4, "at %zu: %g, not %g", id, gradient[id],
                      slope);
    }
    ck_assert(gradient[VOCAB] == 0 && gradient[WIDTH - 1] == 0);
}

START_TEST(it_is_the_slope_of_the_score) {
    static const uint32_t rules[] = {0,
                                     TKD_RULE_LOGPROBS_RAW,
                                     TKD_RULE_LOGPROBS_UNTRUNCATED,
                                     TKD_RULE_BIAS_AFTER_PENALTIES,
                                     TKD_RULE_REPETITION_SKIPS_PROMPT,
                                     TKD_RULE_TEMPERATURE_LAST};
    for (size_t i = 0; i < 4 * COUNT(rules); i++) {
        tkd_params params = seeded_params();
        params.rules = rules[i / 4];
        params.temperature = i % 4 == 2 ? 0 : 0.8f;
        params.top_k = i % 2 ? 4 : 0;
        params.prompt = IDS(0, 4);
        params.output = IDS(1, 3, 3, 2);
        params.penalty_window = i % 3 ? 0 : 3;
        params.repetition_penalty = 1.2f;
        params.bias = &(tkd_bias){3, 0.4f};
        params.bias_count = 1;
        params.forced_output = IDS(-1, -1, -1, -1, i % 4 == 3 ? 1 : -1);
        if (params.temperature > 0 ||
            params.rules & (TKD_RULE_LOGPROBS_RAW | TKD_RULE_LOGPROBS_UNTRUNCATED))
            compare(BACKEND, params);
    }
}
END_TEST

START_TEST(rounding_to_a_half_is_to_nearest_and_even) {
    for (uint32_t half = 0; half < 0x7f80; half++) {
        for (uint32_t dtype = half < 0x7c00 ? TKD_F16 : TKD_BF16; dtype <= TKD_BF16; dtype++) {
            uint16_t pair[] = {(uint16_t)half, (uint16_t)(half + 1)}, got[3];
            double low = tkd_load_logit(pair, dtype, 0), high = tkd_load_logit(pair, dtype, 1);
            float middle = (float)((low + fmin(high, dtype == TKD_F16 ? 0x1p16 : 0x1p128)) / 2);
            tkd_store_as(dtype, got, 0, nextafterf(middle, 0));
            tkd_store_as(dtype, got, 1, -middle);
            tkd_store_as(dtype, got, 2, nextafterf(middle, INFINITY));
            if (got[0] != half || got[1] != (0x8000 | (half + half % 2)) || got[2] != half + 1)
                ck_abort_msg("dtype %u rounds wrongly above %#x", dtype, half);
        }
    }
}
END_TEST

START_TEST(what_has_none_is_refused) {
    tkd_params params = seeded_params();
    params.dynatemp_range = 0.5f;
    float gradient[2] = {1, 1};
    tkd_status status;
    tkd_batch batch = tkd_batch_of((float[]){0, 1}, 1, 2, &params);
    tkd_outputs outputs = tkd_outputs_of(NULL, &status);
    outputs.logprob_weights = &of_logprob;
    ck_assert_int_eq(tkd_score(backend(0), &batch, IDS(0).ids, &outputs), TKD_ERR_OUTPUTS);
    outputs.gradient = gradient;
    ck_assert_int_eq(tkd_score(backend(0), &batch, IDS(0).ids, &outputs), TKD_ERR_OUTPUTS);
    outputs.gradient_width = 2;
    ck_assert_int_eq(tkd_sample(backend(0), &batch, &outputs), TKD_ERR_OUTPUTS);
    ck_assert_int_eq(tkd_score(backend(0), &batch, IDS(0).ids, &outputs), TKD_ERR_ROWS);
    ck_assert(status == TKD_ERR_GRADIENT && gradient[0] == 0 && gradient[1] == 0);
    batch.row_indices = IDS(0, 0).ids;
    batch.row_index_count = 2;
    ck_assert_int_eq(tkd_score(backend(0), &batch, IDS(0, 0).ids, &outputs), TKD_ERR_OUTPUTS);
}
END_TEST

void add_gradient_tests(TCase *tests) {
    add_backend_test(tests, it_is_the_slope_of_the_score);
    tcase_add_test(tests, rounding_to_a_half_is_to_nearest_and_even);
    tcase_add_test(tests, what_has_none_is_refused);
}
