/* Arguments wrong for a whole call, and the limits. Pointers here are too short for their counts:
 * a refusal must come before any read, write or allocation. */
#include "support/support.h"

static const float logits[4] = {0};

static void assert_refused(tkd_batch batch, tkd_outputs outputs, tkd_status expected) {
    tkd_context *context = new_context(0, 1);
    int32_t token = 7, status = 7;
    outputs.tokens = &token;
    outputs.status = &status;
    ck_assert_int_eq(tkd_sample(context, &batch, &outputs), expected);
    ck_assert(token == 7 && status == 7 && tkd_context_scratch_bytes(context) == 0);
    tkd_context_destroy(context);
}

#define REFUSES(change, expected)                                                                  \
    do {                                                                                           \
        tkd_batch batch = tkd_batch_of(logits, 1, 4, &params);                                     \
        tkd_outputs outputs = tkd_outputs_of(NULL, NULL);                                          \
        (change);                                                                                  \
        assert_refused(batch, outputs, expected);                                                  \
    } while (0)

START_TEST(bad_batches_and_outputs) {
    tkd_params params = tkd_default_params();
    REFUSES(batch.logits = NULL, TKD_ERR_NULL);
    REFUSES(batch.params = NULL, TKD_ERR_NULL);
    REFUSES(batch.row_index_count = 1, TKD_ERR_NULL);
    REFUSES(batch.row_index_count = 0, TKD_OK); /* an empty selection, even with NULL */
    REFUSES(batch.row_indices = &params.top_k, TKD_ERR_BATCH);
    REFUSES(batch.logits = (const char *)logits + 2, TKD_ERR_ALIGNMENT);
    REFUSES(batch.dtype = 3, TKD_ERR_DTYPE);
    REFUSES(batch.vocab = 0, TKD_ERR_VOCAB);
    REFUSES(batch.vocab = batch.stride = TKD_MAX_VOCAB + 1, TKD_ERR_VOCAB);
    REFUSES(batch.stride = 3, TKD_ERR_STRIDE);
    REFUSES(batch.stride = SIZE_MAX / 2, TKD_ERR_BATCH);
    REFUSES(batch.rows = TKD_MAX_ROWS + 1, TKD_ERR_BATCH);
    REFUSES(batch.params_count = 2, TKD_ERR_PARAMS_COUNT);
    REFUSES(batch.params_size = 0, TKD_ERR_UNINITIALIZED);
    REFUSES(batch.size = 0, TKD_ERR_UNINITIALIZED);
    REFUSES(outputs.size = 0, TKD_ERR_UNINITIALIZED);
    REFUSES(outputs.draws = 0, TKD_ERR_OUTPUTS);
    REFUSES(outputs.draws = TKD_MAX_DRAWS + 1, TKD_ERR_OUTPUTS);
    REFUSES(outputs.top_n = 1, TKD_ERR_OUTPUTS);
    REFUSES(outputs.kept_width = 1, TKD_ERR_OUTPUTS);
    REFUSES(outputs.query_width = 1, TKD_ERR_OUTPUTS);
    float spare;
    REFUSES((outputs.query_logprobs = &spare, outputs.query_width = TKD_MAX_VOCAB + 1),
            TKD_ERR_OUTPUTS);
}
END_TEST

START_TEST(null_arguments) {
    tkd_params params = tkd_default_params();
    tkd_batch batch = tkd_batch_of(logits, 1, 4, &params);
    tkd_outputs outputs = tkd_outputs_of(NULL, NULL);
    ck_assert_int_eq(tkd_sample(NULL, &batch, &outputs), TKD_ERR_NULL);
    ck_assert_int_eq(tkd_sample(backend(0), NULL, &outputs), TKD_ERR_NULL);
    ck_assert_int_eq(tkd_sample(backend(0), &batch, NULL), TKD_ERR_NULL);
    ck_assert_int_eq(tkd_probs(backend(0), &batch, NULL, NULL), TKD_ERR_NULL);
    ck_assert_int_eq(tkd_edit_logits(backend(0), &batch, NULL, NULL), TKD_ERR_NULL);
    ck_assert_int_eq(tkd_verify(backend(0), &batch, NULL), TKD_ERR_NULL);
    ck_assert_int_eq(tkd_beam_step(backend(0), &batch, NULL), TKD_ERR_NULL);
    ck_assert_int_eq(tkd_context_create(NULL, NULL), TKD_ERR_NULL);
    ck_assert_int_eq(tkd_preset_rules(NULL, &params.rules), TKD_ERR_NULL);
    outputs.logprobs = &(float){0};
    ck_assert_int_eq(tkd_sample(backend(0), &batch, &outputs), TKD_ERR_OUTPUTS);
    tkd_context_destroy(NULL);
}
END_TEST

#define FAILS_ROW(change, expected)                                                                \
    do {                                                                                           \
        tkd_params params = tkd_default_params();                                                  \
        (change);                                                                                  \
        ck_assert_int_eq(status_of(backend(0), params, logits, 4), expected);                      \
    } while (0)

START_TEST(bad_sizes_fail_the_row) {
    const int32_t zero = 0, huge = INT32_MAX;
    const tkd_ids too_long = {&zero, TKD_MAX_LIST + 1}, missing = {NULL, 1};
    FAILS_ROW(memset(&params, 0, sizeof params), TKD_ERR_UNINITIALIZED);
    FAILS_ROW(params.prompt = too_long, TKD_ERR_PROMPT);
    FAILS_ROW(params.output = missing, TKD_ERR_OUTPUT);
    FAILS_ROW(params.allowed = too_long, TKD_ERR_ALLOWED);
    FAILS_ROW(params.allowed.ids = &zero, TKD_ERR_ALLOWED);
    FAILS_ROW(params.banned = too_long, TKD_ERR_BANNED);
    FAILS_ROW(params.bias_count = 1, TKD_ERR_BIAS);
    FAILS_ROW(params.counts_count = 1, TKD_ERR_COUNTS);
    FAILS_ROW(params.bitmask_words = 1, TKD_ERR_BITMASK);
    FAILS_ROW(params.bitmask = (const uint32_t *)&zero, TKD_ERR_BITMASK);
    FAILS_ROW(params.rules = 1u << 31, TKD_ERR_RULES);
    FAILS_ROW(params.rules = rules_of("transformers") | rules_of("sglang"), TKD_ERR_RULES);
    FAILS_ROW(params.penalty_window = -2, TKD_ERR_PENALTY_WINDOW);
    FAILS_ROW(params.order[0] = TKD_MAX_ORDER + 1, TKD_ERR_ORDER);
    FAILS_ROW(params.order[1] = TKD_STEP_XTC, TKD_ERR_ORDER);
    FAILS_ROW(params.order[0] = params.order[1] = TKD_STEP_XTC, TKD_ERR_ORDER);
    FAILS_ROW((params.order[0] = 99, params.typical_p = 2, params.min_keep = -1), TKD_ERR_MIN_KEEP);
    FAILS_ROW(params.min_keep = -1, TKD_ERR_MIN_KEEP);
    FAILS_ROW(params.epsilon_cutoff = 1, TKD_ERR_EPSILON_CUTOFF);
    FAILS_ROW(params.no_repeat_ngram_size = -1, TKD_ERR_NGRAM);
    FAILS_ROW(params.no_repeat_ngram_size = TKD_MAX_MATCH + 1, TKD_ERR_NGRAM);
    FAILS_ROW(params.bad_words = ((tkd_sequences){&zero, &zero, 1}), TKD_ERR_BAD_WORDS);
    FAILS_ROW(params.bad_words = ((tkd_sequences){&zero, &huge, 1}), TKD_ERR_BAD_WORDS);
    FAILS_ROW(params.dry_allowed_length = -1, TKD_ERR_DRY);
    FAILS_ROW(params.dry_window = -2, TKD_ERR_DRY);
    const tkd_count too_many = {0, 0, TKD_MAX_LIST + 1};
    FAILS_ROW((params.counts = &too_many, params.counts_count = 1), TKD_ERR_COUNTS);
    /* With kept counts, the history goes unchecked only while no step reads it. */
    FAILS_ROW((params.counts = &too_many, params.output = missing, params.dry_multiplier = 1),
              TKD_ERR_OUTPUT);
}
END_TEST

START_TEST(the_largest_vocabulary) {
    const float *row = temporary(TKD_MAX_VOCAB, sizeof *row);
    tkd_params params = tkd_default_params();
    ck_assert_int_eq(token_at(backend(0), params, ALMOST_ONE, row, TKD_MAX_VOCAB),
                     TKD_MAX_VOCAB - 1);
    params.top_p = 0.75;
    ck_assert_int_eq(token_at(backend(0), params, ALMOST_ONE, row, TKD_MAX_VOCAB),
                     TKD_MAX_VOCAB / 4 * 3 - 1);
}
END_TEST

START_TEST(choosing_a_backend) {
    tkd_config config = tkd_default_config();
    tkd_context *context;
    setenv("TOKENDRAW_BACKEND", "scalar", 1);
    ck_assert_int_eq(tkd_context_create(NULL, &context), TKD_OK);
    ck_assert_str_eq(tkd_context_backend(context), "scalar");
    tkd_context_destroy(context);
    setenv("TOKENDRAW_BACKEND", "sse", 1);
    ck_assert_int_eq(tkd_context_create(&config, &context), TKD_ERR_BACKEND);
    ck_assert_ptr_null(context);
    config.backend = "reference";
    ck_assert_int_eq(tkd_context_create(&config, &context), TKD_OK);
    ck_assert_str_eq(tkd_context_backend(context), "reference");
    tkd_context_destroy(context);
    unsetenv("TOKENDRAW_BACKEND");
    ck_assert_int_eq(tkd_context_create(NULL, &context), TKD_OK);
    ck_assert_str_eq(tkd_context_backend(context), tkd_backend_name(0));
    tkd_context_destroy(context);
    config.threads = TKD_MAX_THREADS + 1;
    ck_assert_int_eq(tkd_context_create(&config, &context), TKD_ERR_THREADS);
    ck_assert_int_eq(tkd_preset_rules("llama", &config.threads), TKD_ERR_PRESET);
}
END_TEST

/* test_header_coverage.py checks that each status has its message. */
START_TEST(a_number_that_is_no_status_has_a_message_too) {
    static const tkd_status others[] = {INT32_MIN, -1, TKD_ERR_CHANGED + 1, 1000};
    for (size_t i = 0; i < COUNT(others); i++)
        ck_assert_str_eq(tkd_status_message(others[i]), "unknown status");
}
END_TEST

void add_arguments_tests(TCase *tests) {
    tcase_add_test(tests, bad_batches_and_outputs);
    tcase_add_test(tests, null_arguments);
    tcase_add_test(tests, bad_sizes_fail_the_row);
    tcase_add_test(tests, the_largest_vocabulary);
    tcase_add_test(tests, choosing_a_backend);
    tcase_add_test(tests, a_number_that_is_no_status_has_a_message_too);
}
