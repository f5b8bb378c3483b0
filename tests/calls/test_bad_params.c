/* A bad parameter is named, and fails its row alone. */
#include "support/support.h"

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
        bool is_double = fields[i].size == sizeof(double); /* every double is a probability */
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

void add_bad_params_tests(TCase *tests) {
    tcase_add_test(tests, the_check_names_what_no_range_can);
    add_backend_test(tests, a_row_with_no_token);
    add_backend_test(tests, each_float_parameter_is_named);
    add_backend_test(tests, ids_out_of_range);
}
