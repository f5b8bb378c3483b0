/* Penalties, constraints, inputs and engine rules, against answers worked out by hand. */
#include "support.h"

#include <sys/mman.h>
#include <unistd.h>

static tkd_params with_history(uint32_t rules) {
    static const int32_t prompt[] = {0, 0, 1}, output[] = {1, 2, 2};
    tkd_params params = seeded_params();
    params.rules = rules;
    params.prompt = (tkd_ids){prompt, 3};
    params.output = (tkd_ids){output, 3};
    params.repetition_penalty = 2;
    params.frequency_penalty = 0.5f;
    params.presence_penalty = 0.25f;
    return params;
}

START_TEST(what_each_penalty_counts) {
    const float logits[] = {8, 8, -8, 8};
    tkd_params params = with_history(0);
    assert_close(edited_of(BACKEND, params, logits, 4), FLOATS(4, 3.25f, -17.25f, 8));
    params = with_history(TKD_RULE_REPETITION_SKIPS_PROMPT);
    assert_close(edited_of(BACKEND, params, logits, 4), FLOATS(8, 3.25f, -17.25f, 8));
    params = with_history(TKD_RULE_FREQUENCY_COUNTS_PROMPT);
    assert_close(edited_of(BACKEND, params, logits, 4), FLOATS(2.75f, 2.75f, -17.25f, 8));
    params.penalty_window = 5;
    assert_close(edited_of(BACKEND, params, logits, 4), FLOATS(3.25f, 2.75f, -17.25f, 8));
    params.penalty_window = 1;
    assert_close(edited_of(BACKEND, params, logits, 4), FLOATS(8, 8, -16.75f, 8));
}
END_TEST

START_TEST(ids_that_are_not_tokens) {
    static const char *const presets[] = {"transformers", "vllm", "llama.cpp", "sglang"};
    const float logits[] = {2, 1, 0.5f, -1};
    tkd_params params = seeded_params();
    params.output = IDS(0, -200, 4, INT32_MIN, INT32_MAX, 3);
    params.repetition_penalty = 2;
    ck_assert_int_eq(status_of(BACKEND, params, logits, 4), TKD_ERR_OUTPUT);
    for (size_t i = 0; i < COUNT(presets); i++) {
        params.rules = rules_of(presets[i]);
        assert_close(edited_of(BACKEND, params, logits, 4), FLOATS(1, 1, 0.5f, -2));
    }
    params.penalty_window = 5; /* they take up room in it */
    assert_close(edited_of(BACKEND, params, logits, 4), FLOATS(2, 1, 0.5f, -2));

    /* 7 was followed by 1 and by -1; 8 is not 7. */
    params.repetition_penalty = 1;
    params.output = IDS(7, 1, 7, -1, 8, 2, 7);
    params.no_repeat_ngram_size = 2;
    assert_close(edited_of(BACKEND, params, logits, 4), FLOATS(2, NONE, 0.5f, -1));
    params.no_repeat_ngram_size = 0;
    params.dry_multiplier = 3;
    params.dry_allowed_length = 1;
    params.dry_breakers = (tkd_sequences){IDS(3).ids, IDS(1).ids, 1};
    assert_close(edited_of(BACKEND, params, logits, 4), FLOATS(2, -2, 0.5f, -1));
    params.banned = IDS(4); /* the rule is for histories alone */
    ck_assert_int_eq(status_of(BACKEND, params, logits, 4), TKD_ERR_BANNED);
}
END_TEST

START_TEST(the_window_of_64) {
    int32_t output[65] = {1, 2};
    tkd_params params = seeded_params();
    params.rules = rules_of("llama.cpp");
    params.output = (tkd_ids){output, 65};
    params.repetition_penalty = 2;
    assert_close(edited_of(BACKEND, params, FLOATS(8, 8, 8)), FLOATS(4, 8, 4));
    params.penalty_window = -1;
    assert_close(edited_of(BACKEND, params, FLOATS(8, 8, 8)), FLOATS(4, 4, 4));
}
END_TEST

START_TEST(bias_before_or_after_the_penalties) {
    tkd_params params = seeded_params();
    params.output = IDS(0);
    params.repetition_penalty = 2;
    params.bias = (const tkd_bias[]){{0, 1}, {1, NONE}, {0, 3}};
    params.bias_count = 3;
    assert_close(edited_of(BACKEND, params, FLOATS(4, NAN, 1)), FLOATS(4, NONE, 1));
    params.rules = rules_of("sglang");
    assert_close(edited_of(BACKEND, params, FLOATS(4, NAN, 1)), FLOATS(6, NONE, 1));
    params.bias = &(tkd_bias){0, INFINITY};
    params.bias_count = 1;
    ck_assert_int_eq(status_of(BACKEND, params, FLOATS(1, 2)), TKD_ERR_BIAS);
    params.bias = &(tkd_bias){0, NAN};
    ck_assert_int_eq(status_of(BACKEND, params, FLOATS(1, 2)), TKD_ERR_BIAS);
}
END_TEST

START_TEST(a_penalty_cannot_unmask) {
    tkd_params params = seeded_params();
    params.output = IDS(0, 0);
    params.frequency_penalty = -3e38f;
    ck_assert_int_eq(token_of(BACKEND, params, FLOATS(NONE, 1)), 1);
    ck_assert_int_eq(status_of(BACKEND, params, FLOATS(0, 1)), TKD_ERR_INFINITY);
}
END_TEST

START_TEST(constraints_combine) {
    const float logits[] = {NAN, INFINITY, 9, 5, 5, 1};
    tkd_params params = seeded_params();
    params.allowed = IDS(5, 4, 3, 2, 1, 4);
    params.banned = IDS(1);
    params.bitmask = &(uint32_t){~4u}; /* with its spare bits set */
    params.bitmask_words = 1;
    ck_assert_uint_eq(kept_set(BACKEND, params, logits, 6), 0x38);
    params.temperature = 0;
    ck_assert_int_eq(token_of(BACKEND, params, logits, 6), 3);
    params.banned = params.allowed;
    ck_assert_int_eq(status_of(BACKEND, params, logits, 6), TKD_ERR_NO_TOKEN);
}
END_TEST

/* Only the first page of the row can be read. The reference copies the row, so it sits this out. */
START_TEST(a_short_allow_list_reads_only_its_tokens) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), vocab = 1 << 20;
    float *logits =
        mmap(NULL, vocab * sizeof *logits, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(logits != MAP_FAILED && mprotect(logits, page, PROT_READ) == 0);
    tkd_params params = seeded_params();
    params.allowed = IDS(10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
    ck_assert_int_eq(token_at(BACKEND, params, 0.5, logits, vocab), 5);
    munmap(logits, vocab * sizeof *logits);
}
END_TEST

static float value_of_half(uint32_t dtype, size_t bits) {
    int width = dtype == TKD_F16 ? 10 : 7, bias = dtype == TKD_F16 ? 15 : 127;
    int exponent = (int)(bits & 0x7fff) >> width, mantissa = (int)bits & ((1 << width) - 1);
    double size = exponent == 2 * bias + 1 ? (mantissa ? NAN : INFINITY)
                  : exponent               ? ldexp(mantissa + (1 << width), exponent - bias - width)
                                           : ldexp(mantissa, 1 - bias - width);
    return (float)(bits >> 15 ? -size : size);
}

START_TEST(every_half_widens_exactly) {
    uint16_t *halves = temporary(65536, sizeof *halves);
    float *widened = temporary(65536, sizeof *widened);
    for (size_t bits = 0; bits < 65536; bits++)
        halves[bits] = (uint16_t)bits;
    tkd_params params = seeded_params();
    tkd_batch batch = tkd_batch_of(halves, 1, 65536, &params);
    for (batch.dtype = TKD_F16; batch.dtype <= TKD_BF16; batch.dtype++) {
        ck_assert_int_eq(tkd_edit_logits(BACKEND, &batch, widened, NULL), TKD_OK);
        for (size_t bits = 0; bits < 65536; bits++) {
            float expected = value_of_half(batch.dtype, bits);
            expected = expected < TKD_LOW_LOGIT ? NONE : expected;
            uint32_t word;
            memcpy(&word, &widened[bits], sizeof word);
            if (isnan(expected) ? word != 0x7fc00000 : widened[bits] != expected)
                ck_abort_msg("dtype %u widens %zx to %g", batch.dtype, bits, widened[bits]);
        }
    }
}
END_TEST

START_TEST(padding_and_row_indices) {
    const float logits[] = {1, 2, 99, 4, 3, 99};
    tkd_params params[4];
    for (size_t row = 0; row < 4; row++) {
        params[row] = seeded_params();
        params[row].temperature = 0;
    }
    params[2].banned = IDS(0);
    tkd_batch batch = tkd_batch_of(logits, 2, 2, params);
    batch.stride = 3;
    batch.row_indices = IDS(1, 0, 1, 2).ids;
    batch.row_index_count = batch.params_count = 4;
    int32_t tokens[4], status[4];
    tkd_outputs outputs = tkd_outputs_of(tokens, status);
    ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_ERR_ROWS);
    ck_assert_mem_eq(tokens, IDS(0, 1, 1, -1).ids, sizeof tokens);
    ck_assert_int_eq(status[3], TKD_ERR_ROW_INDEX);
}
END_TEST

START_TEST(each_preset_orders_the_filters) {
    const float logits[] = {logf(0.5f), logf(0.3f), logf(0.15f), logf(0.05f)};
    tkd_params params = seeded_params();
    params.top_p = 0.6;
    params.min_p = 0.5;
    ck_assert_uint_eq(kept_set(BACKEND, params, logits, 4), 0x3);
    params.rules = rules_of("vllm"); /* 0.5 of the 0.8 that min-p leaves */
    ck_assert_uint_eq(kept_set(BACKEND, params, logits, 4), 0x1);

    params.min_p = 0;
    params.top_k = 2;
    params.rules = rules_of("transformers");
    ck_assert_uint_eq(kept_set(BACKEND, params, logits, 4), 0x1);
    params.rules = rules_of("sglang");
    ck_assert_uint_eq(kept_set(BACKEND, params, logits, 4), 0x3);
    params.top_k = 0;
    params.top_p = 0.5;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 0, 0, 0)), 0x7);

    params.top_p = 0.6;
    params.temperature = 0.5f;
    params.rules = 0;
    ck_assert_uint_eq(kept_set(BACKEND, params, logits, 4), 0x1);
    params.rules = rules_of("llama.cpp");
    assert_close(probs_of(BACKEND, params, logits, 4), FLOATS(25 / 34.0f, 9 / 34.0f, 0, 0));
}
END_TEST

START_TEST(non_finite_logits_can_be_tolerated) {
    tkd_params params = seeded_params();
    params.rules = TKD_RULE_TOLERATE_NON_FINITE;
    assert_close(probs_of(BACKEND, params, FLOATS(NAN, 1, 1)), FLOATS(0, 0.5f, 0.5f));
    assert_close(probs_of(BACKEND, params, FLOATS(INFINITY, NAN, 3e38f, INFINITY)),
                 FLOATS(0.5f, 0, 0, 0.5f));
    ck_assert_int_eq(status_of(BACKEND, params, FLOATS(NAN, NONE)), TKD_ERR_NO_TOKEN);
}
END_TEST

void add_serving_tests(TCase *tests) {
    add_backend_test(tests, what_each_penalty_counts);
    add_backend_test(tests, ids_that_are_not_tokens);
    add_backend_test(tests, the_window_of_64);
    add_backend_test(tests, bias_before_or_after_the_penalties);
    add_backend_test(tests, a_penalty_cannot_unmask);
    add_backend_test(tests, constraints_combine);
    tcase_add_loop_test(tests, a_short_allow_list_reads_only_its_tokens, 0,
                        (int)backend_count() - 1);
    add_backend_test(tests, every_half_widens_exactly);
    add_backend_test(tests, padding_and_row_indices);
    add_backend_test(tests, each_preset_orders_the_filters);
    add_backend_test(tests, non_finite_logits_can_be_tolerated);
}
