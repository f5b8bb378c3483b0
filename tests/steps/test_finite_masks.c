/* A logit or bias of -1e4, -1e9 or the lowest float gives the result that -inf gives. */
#include "support/scenario.h"
#include "support/support.h"

#include <float.h>

static const float masks[] = {-1e4f, -65504, -1e9f, -FLT_MAX};

static void make_any(scenario *made, uint64_t seed) {
    size_t vocab = seed % 50 ? 1 + (size_t)(seed * 7919 % (seed % 2 ? 200 : 5000)) : 50257;
    make_scenario(made, &(chooser){.state = seed}, CALL_ANY, 3, vocab);
}

static void assert_result_everywhere(scenario *made, uint64_t expected, uint64_t seed) {
    for (size_t i = 0; i < backend_count(); i++)
        ck_assert_msg(run_scenario(made, backend(i)) == expected, "%s differs: seed %llu",
                      tkd_backend_name(i), (unsigned long long)seed);
    slicing cut = random_slices(made->batch.vocab, &(uint64_t){seed});
    made->slices = &cut;
    ck_assert_msg(run_scenario(made, backend(0)) == expected, "slices differ: seed %llu",
                  (unsigned long long)seed);
    made->slices = NULL;
}

START_TEST(every_call_gives_what_minus_infinity_gives) {
    for (uint64_t seed = 1; seed < by_effort(40, 200, 800); seed++) {
        scenario made;
        make_any(&made, seed);
        mask_scenario(&made, NONE, seed);
        uint64_t expected = run_scenario(&made, reference());
        /* bf16 rounds f16's lowest to a value that a shifted row might hold. */
        mask_scenario(&made, _i == 1 && made.batch.dtype == TKD_BF16 ? -1e9f : masks[_i], seed);
        assert_result_everywhere(&made, expected, seed);
        free_scenario(&made);
    }
}
END_TEST

START_TEST(lowered_rows_agree_with_the_reference) {
    for (uint64_t seed = 1; seed < by_effort(80, 400, 2000); seed++) {
        scenario made;
        make_any(&made, seed);
        if (seed % 3 == 0)
            mask_scenario(&made, masks[seed % COUNT(masks)], seed);
        lower_scenario(&made, seed);
        assert_result_everywhere(&made, run_scenario(&made, reference()), seed);
        free_scenario(&made);
    }
}
END_TEST

START_TEST(a_mask_counts_in_no_statistic) {
    for (size_t i = 0; i < COUNT(masks); i++) {
        const float logits[] = {9, 8, 0, -1, -2, 1, masks[i], masks[i]};
        tkd_params params = seeded_params();
        params.top_n_sigma = 1;
        ck_assert_uint_eq(kept_set(BACKEND, params, logits, 8), 0x03);
        ck_assert(edited_of(BACKEND, params, logits, 8)[7] == NONE);
        params.allowed = IDS(6, 7);
        ck_assert_int_eq(status_of(BACKEND, params, logits, 8), TKD_ERR_NO_TOKEN);
        ck_assert_int_eq(status_of(BACKEND, seeded_params(), logits + 6, 2), TKD_ERR_NO_TOKEN);
    }
}
END_TEST

START_TEST(no_temperature_or_bias_lifts_a_mask) {
    tkd_params params = seeded_params();
    params.temperature = 1e6f;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(1, -1e4f, -8192)), 0x5);
    params.temperature = 1;
    params.bias = &(tkd_bias){1, 1e4f};
    params.bias_count = 1;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(1, -1e4f, 0)), 0x5);
}
END_TEST

START_TEST(a_shifted_row_keeps_its_distribution) {
    tkd_params params = seeded_params();
    const float *expected = probs_of(BACKEND, params, FLOATS(2, 1, NONE, 0));
    for (int times = 1; times <= 1024; times *= 4) {
        float shift = -8193.0f * (float)times;
        const float logits[] = {shift + 2, shift + 1, -1e9f, shift};
        ck_assert_mem_eq(probs_of(BACKEND, params, logits, 4), expected, sizeof logits);
    }
    params.rules = TKD_RULE_MASK_LOW_LOGITS;
    ck_assert_int_eq(status_of(BACKEND, params, FLOATS(-2e4f, -2e4f)), TKD_ERR_NO_TOKEN);
}
END_TEST

START_TEST(a_penalty_never_makes_a_mask) {
    enum { VOCAB = 1000 };
    float *logits = temporary(VOCAB, sizeof *logits);
    for (size_t id = 2; id < VOCAB; id++)
        logits[id] = -1e4f;
    tkd_params params = seeded_params();
    params.output = IDS(1);
    params.presence_penalty = 1e5f;
    int32_t top_ids[3];
    float top_logprobs[3];
    tkd_batch batch = tkd_batch_of(logits, 1, VOCAB, &params);
    tkd_outputs outputs = tkd_outputs_of(NULL, NULL);
    outputs.top_n = 3;
    outputs.top_ids = top_ids;
    outputs.top_logprobs = top_logprobs;
    params.rules = TKD_RULE_LOGPROBS_PROCESSED;
    ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_OK);
    ck_assert(top_ids[1] == 1 && top_logprobs[1] == -1e5f && top_ids[2] == -1);
    params.banned = IDS(0);
    ck_assert_int_eq(token_of(BACKEND, params, logits, VOCAB), 1);
}
END_TEST

void add_finite_masks_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_call_gives_what_minus_infinity_gives, 0, (int)COUNT(masks));
    tcase_add_test(tests, lowered_rows_agree_with_the_reference);
    add_backend_test(tests, a_mask_counts_in_no_statistic);
    add_backend_test(tests, no_temperature_or_bias_lifts_a_mask);
    add_backend_test(tests, a_shifted_row_keeps_its_distribution);
    add_backend_test(tests, a_penalty_never_makes_a_mask);
}
