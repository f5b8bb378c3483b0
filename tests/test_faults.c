/* Faults that other samplers have shipped. */
#include "support.h"

#include <sys/mman.h>
#include <unistd.h>

/* Samples three equal rows, of which the middle one must fail alone. */
static void assert_fails_alone(tkd_context *context, tkd_params middle, float *logits, size_t vocab,
                               tkd_status expected) {
    tkd_params params[3] = {seeded_params(), middle, seeded_params()};
    tkd_batch batch = tkd_batch_of(logits, 3, vocab, params);
    batch.params_count = 3;
    int32_t tokens[3];
    tkd_status status[3];
    tkd_outputs outputs = tkd_outputs_of(tokens, status);
    ck_assert_int_eq(tkd_sample(context, &batch, &outputs), TKD_ERR_ROWS);
    ck_assert_int_eq(status[1], expected);
    ck_assert_int_eq(tokens[1], -1);
    for (size_t row = 0; row < 3; row += 2) {
        ck_assert_int_eq(status[row], TKD_OK);
        ck_assert_int_eq(tokens[row], token_of(context, params[row], logits + row * vocab, vocab));
    }
}

static void assert_check_names(tkd_params params, size_t vocab, tkd_status expected,
                               const char *field) {
    tkd_fault fault;
    ck_assert_int_eq(tkd_params_check(&params, vocab, &fault), expected);
    ck_assert_str_eq(fault.field, field);
    ck_assert_ptr_nonnull(strstr(fault.message, field));
}

START_TEST(the_check_names_what_no_range_can) {
    tkd_params params[6];
    for (size_t i = 0; i < COUNT(params); i++)
        params[i] = seeded_params();
    ck_assert_int_eq(tkd_params_check(params, 1, NULL), TKD_OK);
    ck_assert_int_eq(tkd_params_check(NULL, 0, &(tkd_fault){0}), TKD_ERR_NULL);
    assert_check_names(params[0], TKD_MAX_VOCAB + 1, TKD_ERR_VOCAB, "vocab");
    assert_check_names((tkd_params){0}, 0, TKD_ERR_UNINITIALIZED, "size");
    params[0].repetition_penalty = 0.5f;
    assert_check_names(params[0], 0, TKD_ERR_REPETITION_PENALTY, "repetition_penalty");
    params[1].adaptive_target = params[1].mirostat_tau = 0.5f;
    assert_check_names(params[1], 0, TKD_ERR_ADAPTIVE_P, "adaptive_target");
    params[2].order[0] = params[2].order[1] = TKD_STEP_TOP_K;
    assert_check_names(params[2], 0, TKD_ERR_ORDER, "order");
    params[3].draw = 2;
    assert_check_names(params[3], 0, TKD_ERR_DRAW, "draw");
    params[4].rules = 1u << 31;
    assert_check_names(params[4], 0, TKD_ERR_RULES, "rules");
    params[5].bitmask_words = 1;
    assert_check_names(params[5], 0, TKD_ERR_BITMASK, "bitmask");
}
END_TEST

START_TEST(a_row_with_no_token) {
    float *logits = make_rows(3, 100, SHAPE_FLAT, 1);
    for (size_t id = 100; id < 200; id++)
        logits[id] = NONE;
    assert_fails_alone(BACKEND, seeded_params(), logits, 100, TKD_ERR_NO_TOKEN);
}
END_TEST

START_TEST(nan_and_infinity_anywhere) {
    static const size_t sizes[] = {67, 1100}; /* the second reaches the scan's unrolled loop */
    for (size_t size = 0; size < COUNT(sizes); size++) {
        size_t vocab = sizes[size];
        float *logits = make_rows(1, vocab, SHAPE_FLAT, 1);
        for (size_t id = 0; id < vocab; id++) {
            logits[id] = id % 2 ? NAN : -NAN;
            ck_assert_int_eq(status_of(BACKEND, seeded_params(), logits, vocab), TKD_ERR_NAN);
            logits[id] = INFINITY;
            ck_assert_int_eq(status_of(BACKEND, seeded_params(), logits, vocab), TKD_ERR_INFINITY);
            logits[id] = 0;
        }
    }
}
END_TEST

START_TEST(tiny_temperatures) {
    static const float temperatures[] = {1e-4f, 1e-37f, 1e-45f};
    tkd_params params = seeded_params();
    for (size_t i = 0; i < COUNT(temperatures); i++) {
        params.temperature = temperatures[i];
        ck_assert_int_eq(token_at(BACKEND, params, 0, FLOATS(39, 40, 38)), 1);
        ck_assert_int_eq(token_at(BACKEND, params, ALMOST_ONE, FLOATS(39, 40, 38)), 1);
    }
}
END_TEST

START_TEST(each_float_parameter_is_named) {
#define FIELD(name, status, too_low)                                                               \
    { offsetof(tkd_params, name), sizeof(((tkd_params *)0)->name), status, too_low, #name }
    static const struct {
        size_t offset, size;
        tkd_status status;
        float too_low;
        const char *name;
    } fields[] = {
        FIELD(temperature, TKD_ERR_TEMPERATURE, -1),
        FIELD(top_p, TKD_ERR_TOP_P, -0.1f),
        FIELD(min_p, TKD_ERR_MIN_P, -0.1f),
        FIELD(repetition_penalty, TKD_ERR_REPETITION_PENALTY, 0),
        FIELD(frequency_penalty, TKD_ERR_FREQUENCY_PENALTY, NONE),
        FIELD(presence_penalty, TKD_ERR_PRESENCE_PENALTY, NONE),
        FIELD(typical_p, TKD_ERR_TYPICAL_P, -0.1f),
        FIELD(epsilon_cutoff, TKD_ERR_EPSILON_CUTOFF, -0.1f),
        FIELD(eta_cutoff, TKD_ERR_ETA_CUTOFF, -0.1f),
        FIELD(top_n_sigma, TKD_ERR_TOP_N_SIGMA, NONE),
        FIELD(xtc_probability, TKD_ERR_XTC, -0.1f),
        FIELD(xtc_threshold, TKD_ERR_XTC, -0.1f),
        FIELD(dry_multiplier, TKD_ERR_DRY, -1),
        FIELD(dry_base, TKD_ERR_DRY, 0.5f),
        FIELD(dynatemp_range, TKD_ERR_DYNATEMP, -1),
        FIELD(dynatemp_exponent, TKD_ERR_DYNATEMP, -1),
        FIELD(mirostat_tau, TKD_ERR_MIROSTAT, -1),
        FIELD(mirostat_eta, TKD_ERR_MIROSTAT, -1),
        FIELD(mirostat_mu, TKD_ERR_MIROSTAT, NONE),
    };
    float *logits = make_rows(3, 20, SHAPE_FLAT, 1);
    for (size_t i = 0; i < COUNT(fields); i++) {
        ck_assert_ptr_nonnull(strstr(tkd_status_message(fields[i].status), fields[i].name));
        bool is_double = fields[i].size == sizeof(double); /* all of which are probabilities */
        const float bad[] = {NAN, INFINITY, NONE, fields[i].too_low, is_double ? 1.01f : NAN};
        for (size_t j = 0; j < COUNT(bad); j++) {
            tkd_params params = seeded_params();
            params.rules = rules_of("vllm");
            double wide = bad[j];
            memcpy((char *)&params + fields[i].offset, is_double ? (const void *)&wide : &bad[j],
                   fields[i].size);
            assert_fails_alone(BACKEND, params, logits, 20, fields[i].status);
            assert_check_names(params, 0, fields[i].status, fields[i].name);
        }
    }
    const double uniforms[] = {1, -0.1, NAN, INFINITY};
    for (size_t i = 0; i < COUNT(uniforms); i++) {
        tkd_params params = seeded_params();
        params.uniforms = &uniforms[i];
        assert_fails_alone(BACKEND, params, logits, 20, TKD_ERR_UNIFORM);
    }
}
END_TEST

START_TEST(top_p_at_its_ends) {
    tkd_params params = seeded_params();
    params.top_p = 1e-8;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 2, 1)), 0x2);
    params.top_p = 0;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 2, 1)), 0x2);
    params.top_p = 0.9999999;
    ck_assert_uint_eq(count_kept(BACKEND, params, temporary(41, sizeof(float)), 41), 41);
}
END_TEST

START_TEST(top_p_is_a_share_of_the_top_k) {
    tkd_params params = seeded_params();
    params.top_k = 2;
    params.top_p = 0.7;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(3, 2, 1, 0)), 0x1);
}
END_TEST

START_TEST(top_k_differs_by_row) {
    const int32_t top_k[] = {0, 2, 5, INT32_MAX, INT32_MIN}, expected[] = {4, 2, 4, 4, 4};
    tkd_params params[5];
    for (size_t row = 0; row < 5; row++) {
        params[row] = seeded_params();
        params[row].top_k = top_k[row];
    }
    tkd_batch batch = tkd_batch_of(make_rows(5, 4, SHAPE_FLAT, 1), 5, 4, params);
    batch.params_count = 5;
    int32_t kept[5];
    tkd_outputs outputs = tkd_outputs_of(NULL, NULL);
    outputs.kept_counts = kept;
    ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_OK);
    ck_assert_mem_eq(kept, expected, sizeof kept);
}
END_TEST

START_TEST(greedy_takes_the_first_of_equals) {
    tkd_params params = seeded_params();
    params.temperature = 0;
    ck_assert_int_eq(token_of(BACKEND, params, FLOATS(-0.0f, 0.0f)), 0);
    float logits[40] = {[7] = 1, [16] = 1};
    ck_assert_int_eq(token_of(BACKEND, params, logits, 40), 7);
}
END_TEST

START_TEST(the_last_uniform_skips_masked_tokens) {
    float logits[64] = {0};
    for (size_t id = 41; id < 64; id++)
        logits[id] = NONE;
    ck_assert_int_eq(token_at(BACKEND, seeded_params(), ALMOST_ONE, logits, 64), 40);
}
END_TEST

START_TEST(a_narrow_bitmask_forbids_the_rest) {
    float logits[70] = {[66] = 50};
    tkd_params params = seeded_params();
    params.bitmask = (const uint32_t[]){1 << 3, 0};
    params.bitmask_words = 2;
    ck_assert_int_eq(token_of(BACKEND, params, logits, 70), 3);
}
END_TEST

START_TEST(nothing_is_read_past_a_row) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), room = (50257 * sizeof(float) / page + 1) * page;
    char *mapping =
        mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(mapping != MAP_FAILED && mprotect(mapping + room, page, PROT_NONE) == 0);
    for (size_t round = 0; round < 3 * (size_t)131; round++) {
        uint32_t dtype = (uint32_t)(round % 3);
        size_t vocab = round < 3 ? 50257 : round / 3;
        void *logits = mapping + room - vocab * (dtype == TKD_F32 ? 4 : 2);
        ck_assert_int_eq(mprotect(mapping, room, PROT_READ | PROT_WRITE), 0);
        store_as(dtype, make_rows(1, vocab, SHAPE_FLAT, vocab), vocab, logits);
        ck_assert_int_eq(mprotect(mapping, room, PROT_READ), 0); /* nor is it written */
        tkd_params params = seeded_params();
        params.top_p = vocab % 2 ? 1 : 0.9;
        params.output = (tkd_ids){&(int32_t){(int32_t)vocab - 1}, 1};
        params.repetition_penalty = vocab % 3 ? 1 : 1.3f;
        tkd_batch batch = tkd_batch_of(logits, 1, vocab, &params);
        batch.dtype = dtype;
        int32_t tokens[2];
        for (size_t i = 0; i < 2; i++) {
            tkd_outputs outputs = tkd_outputs_of(&tokens[i], NULL);
            ck_assert_int_eq(tkd_sample(i ? reference() : BACKEND, &batch, &outputs), TKD_OK);
        }
        ck_assert_int_eq(tokens[0], tokens[1]);
    }
    munmap(mapping, room + page);
}
END_TEST

START_TEST(ids_out_of_range) {
    static const int32_t bad[] = {-1, 20, INT32_MAX, INT32_MIN};
    static const tkd_status expected[] = {TKD_ERR_PROMPT, TKD_ERR_OUTPUT,    TKD_ERR_COUNTS,
                                          TKD_ERR_BIAS,   TKD_ERR_ALLOWED,   TKD_ERR_BANNED,
                                          TKD_ERR_QUERY,  TKD_ERR_BAD_WORDS, TKD_ERR_DRY};
    static const char *const fields[] = {"prompt", "output", "counts",    "bias",        "allowed",
                                         "banned", "query",  "bad_words", "dry_breakers"};
    float *logits = make_rows(3, 20, SHAPE_FLAT, 1);
    for (size_t i = 0; i < COUNT(bad); i++) {
        tkd_params params[COUNT(expected)];
        for (size_t j = 0; j < COUNT(params); j++)
            params[j] = seeded_params();
        tkd_ids ids = IDS(3, bad[i]);
        params[0].prompt = params[1].output = params[4].allowed = params[5].banned = ids;
        params[2].counts = &(tkd_count){bad[i], 1, 1};
        params[3].bias = &(tkd_bias){bad[i], 1};
        params[2].counts_count = params[3].bias_count = 1;
        params[6].query = ids;
        params[7].bad_words = params[8].dry_breakers = (tkd_sequences){ids.ids, IDS(2).ids, 1};
        for (size_t j = 0; j < COUNT(params); j++) {
            assert_fails_alone(BACKEND, params[j], logits, 20, expected[j]);
            assert_check_names(params[j], 20, expected[j], fields[j]);
            ck_assert_int_eq(tkd_params_check(&params[j], 0, NULL), bad[i] == 20 ? 0 : expected[j]);
        }
    }
}
END_TEST

START_TEST(repetition_applies_once) {
    tkd_params params = seeded_params();
    params.temperature = 0;
    params.output = IDS(0, 0, 0);
    params.repetition_penalty = 1.25f;
    ck_assert_int_eq(token_of(BACKEND, params, FLOATS(4, 3)), 0);
}
END_TEST

START_TEST(a_long_tail_keeps_its_mass) {
    float *logits = temporary(131072, sizeof *logits);
    for (size_t id = 1; id < 131072; id++)
        logits[id] = -17;
    tkd_params params = seeded_params();
    ck_assert_float_eq_tol(1 - probs_of(BACKEND, params, logits, 131072)[0], 0.005397f, 2e-6f);
    ck_assert_int_eq(token_at(BACKEND, params, 0.9945, logits, 131072), 0);
    ck_assert_int_gt(token_at(BACKEND, params, 0.9947, logits, 131072), 0);
}
END_TEST

START_TEST(a_row_is_independent_of_its_batch) {
    enum { VOCAB = 700, ROWS = 65 };
    static const size_t sizes[] = {1, 2, ROWS};
    float *logits = make_rows(ROWS, VOCAB, SHAPE_FLAT, 1);
    const float *own = make_rows(1, VOCAB, SHAPE_FLAT, 2);
    tkd_params *params = temporary(ROWS, sizeof *params), seeded = seeded_params();
    seeded.seed = 77;
    int32_t expected = token_of(reference(), seeded, own, VOCAB), tokens[ROWS];
    for (uint32_t threads = 1; threads <= 4; threads++) {
        tkd_context *context = new_context((size_t)_i, threads);
        for (size_t round = 0; round < 9; round++) {
            size_t rows = sizes[round % 3], place = round * 13 % rows;
            for (size_t row = 0; row < rows; row++)
                params[row] = row == place ? seeded : seeded_params();
            memcpy(logits + place * VOCAB, own, VOCAB * sizeof *own);
            tkd_batch batch = tkd_batch_of(logits, rows, VOCAB, params);
            batch.params_count = rows;
            tkd_outputs outputs = tkd_outputs_of(tokens, NULL);
            ck_assert_int_eq(tkd_sample(context, &batch, &outputs), TKD_OK);
            ck_assert_int_eq(tokens[place], expected);
        }
        tkd_context_destroy(context);
    }
}
END_TEST

#if SIZE_MAX > UINT32_MAX
START_TEST(offsets_past_32_bits) {
    enum { ROWS = 8193, VOCAB = 262144 };
    size_t bytes = (size_t)ROWS * VOCAB * sizeof(float);
    float *logits = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ck_assert(logits != MAP_FAILED);
    logits[(size_t)(ROWS - 1) * VOCAB + 12345] = 1;
    tkd_params params = seeded_params();
    params.temperature = 0;
    tkd_batch batch = tkd_batch_of(logits, ROWS, VOCAB, &params);
    /* The offset is worked out before a backend is chosen, so only the fastest reads all 8 GB. */
    const int32_t ends[] = {0, ROWS - 1};
    if (_i > 0 || is_light()) {
        batch.row_indices = ends;
        batch.row_index_count = 2;
    }
    int32_t *tokens = temporary(ROWS, sizeof *tokens);
    tkd_outputs outputs = tkd_outputs_of(tokens, NULL);
    ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_OK);
    ck_assert_int_eq(tokens[0], 0);
    ck_assert_int_eq(tokens[batch.row_indices ? 1 : ROWS - 1], 12345);
    munmap(logits, bytes);
}
END_TEST
#endif

/* A documented limit: logit - max is taken in f32, before the temperature. */
START_TEST(a_gap_wider_than_a_float_holds) {
    tkd_params params = seeded_params();
    params.temperature = 3e38f;
    assert_close(probs_of(BACKEND, params, FLOATS(3e38f, -3e38f)), FLOATS(1, 0));
    assert_close(probs_of(BACKEND, params, FLOATS(3e38f, 0)), FLOATS(0.7310586f, 0.2689414f));
}
END_TEST

void add_faults_tests(TCase *tests) {
    tcase_add_test(tests, the_check_names_what_no_range_can);
    add_backend_test(tests, a_row_with_no_token);
    add_backend_test(tests, nan_and_infinity_anywhere);
    add_backend_test(tests, tiny_temperatures);
    add_backend_test(tests, each_float_parameter_is_named);
    add_backend_test(tests, top_p_at_its_ends);
    add_backend_test(tests, top_p_is_a_share_of_the_top_k);
    add_backend_test(tests, top_k_differs_by_row);
    add_backend_test(tests, greedy_takes_the_first_of_equals);
    add_backend_test(tests, the_last_uniform_skips_masked_tokens);
    add_backend_test(tests, a_narrow_bitmask_forbids_the_rest);
    add_backend_test(tests, nothing_is_read_past_a_row);
    add_backend_test(tests, ids_out_of_range);
    add_backend_test(tests, repetition_applies_once);
    add_backend_test(tests, a_long_tail_keeps_its_mass);
    add_backend_test(tests, a_row_is_independent_of_its_batch);
#if SIZE_MAX > UINT32_MAX
    add_backend_test(tests, offsets_past_32_bits);
#endif
    add_backend_test(tests, a_gap_wider_than_a_float_holds);
}
