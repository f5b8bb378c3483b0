/* Probabilities and draws against the oracle, and Philox against its published outputs. Backends
 * can agree and all be wrong, so these tests share no arithmetic with them. */
#include "math/random.h"
#include "npy/npy.h"
#include "oracle/oracle.h"
#include "support/support.h"

/* `stretch` moves the thresholds of top-p and min-p. */
static double *oracle(tkd_params params, const float *logits, size_t vocab, double stretch) {
    params.top_p *= params.top_p < 1 ? stretch : 1;
    params.min_p /= stretch;
    oracle_row survivors = oracle_survivors(&params, logits, vocab);
    return oracle_probs(&survivors);
}

static void assert_matches_oracle(tkd_params params, const float *logits, size_t vocab) {
    /* A threshold within rounding of a token can fall on either side of it. */
    const double *fewer = oracle(params, logits, vocab, 1 - 2e-6);
    bool has_threshold = params.top_p < 1 || params.min_p > 0;
    const double *more = has_threshold ? oracle(params, logits, vocab, 1 + 2e-6) : fewer;
    for (size_t i = 0; i < backend_count(); i++) {
        const float *probs = probs_of(backend(i), params, logits, vocab);
        for (size_t id = 0; id < vocab; id++) {
            double low = fmin(fewer[id], more[id]), high = fmax(fewer[id], more[id]);
            if (!(probs[id] >= low * (1 - 5e-6) - 1e-12 && probs[id] <= high * (1 + 5e-6)))
                ck_abort_msg("%s gives token %zu %g, not %g", tkd_backend_name(i), id, probs[id],
                             low);
        }
    }
    free_temporaries();
}

static tkd_params setting(int index) {
    static const struct {
        float temperature;
        int32_t top_k;
        double top_p, min_p;
    } settings[] = {
        {1, 0, 1, 0}, {0.8f, 40, 0.95, 0}, {1, 0, 0.9, 0}, {1, 0, 1, 0.05}, {2, 900, 0.99, 1e-3}};
    tkd_params params = seeded_params();
    params.temperature = settings[index].temperature;
    params.top_k = settings[index].top_k;
    params.top_p = settings[index].top_p;
    params.min_p = settings[index].min_p;
    return params;
}

#define SETTINGS 5

START_TEST(probabilities_match_double_precision) {
    for (int shape = 0; shape < SHAPE_COUNT; shape++)
        assert_matches_oracle(setting(_i), make_rows(1, 5003, (row_shape)shape, 1), 5003);
    npy_logits real;
    ck_assert(npy_load(ROOT "/data/gpt2.npy", &real));
    for (size_t row = 0; row < real.rows; row += is_light() ? 8 : 1)
        assert_matches_oracle(setting(_i), (float *)real.data + row * real.vocab, real.vocab);
    free(real.data);
}
END_TEST

START_TEST(draws_follow_the_oracle) {
    enum { VOCAB = 1500, ROWS = 4000 };
    const float *logits = make_rows(1, VOCAB, SHAPE_FLAT, 3);
    tkd_params params = setting(_i);
    const double *exact = oracle(params, logits, VOCAB, 1);
    float probs[VOCAB];
    for (size_t id = 0; id < VOCAB; id++)
        probs[id] = (float)exact[id];
    int32_t *tokens = temporary(TKD_MAX_DRAWS, sizeof *tokens);
    /* Once across draw numbers, and once across streams, which takes the single draw's path. */
    for (size_t i = 0; i < 2 * backend_count(); i++) {
        tkd_batch batch = tkd_batch_of(logits, 1, VOCAB, &params);
        tkd_outputs outputs = tkd_outputs_of(tokens, NULL);
        size_t draws = i % 2 ? (is_light() ? ROWS / 10 : ROWS) : TKD_MAX_DRAWS, seen[VOCAB] = {0};
        if (i % 2) {
            batch.row_indices = temporary(draws, sizeof(int32_t));
            batch.row_index_count = draws;
        } else {
            outputs.draws = TKD_MAX_DRAWS;
        }
        params.seed = i;
        ck_assert_int_eq(tkd_sample(backend(i / 2), &batch, &outputs), TKD_OK);
        for (size_t draw = 0; draw < draws; draw++)
            seen[tokens[draw]]++;
        assert_follows(seen, probs, VOCAB);
    }
}
END_TEST

/* The known answers published with Random123. */
START_TEST(philox_known_answers) {
    static const struct {
        uint32_t counter[4];
        uint64_t key;
        uint32_t answer[4];
    } known[] = {
        {{0, 0, 0, 0}, 0, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
        {{~0u, ~0u, ~0u, ~0u}, UINT64_MAX, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
        {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
         0x299f31d0a4093822,
         {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
    };
    for (size_t i = 0; i < COUNT(known); i++) {
        uint32_t words[4];
        memcpy(words, known[i].counter, sizeof words);
        tkd_philox(words, known[i].key);
        ck_assert_mem_eq(words, known[i].answer, sizeof words);
    }
    tkd_params params = seeded_params();
    params.seed = known[2].key;
    params.step = 0x85a308d3243f6a88;
    params.stream = 0x03707344;
    double uniform = (double)(0xd16cfe0994fdccebu >> 11) * 0x1p-53;
    ck_assert(tkd_random(&params, 0x13198a2e) == uniform);
    ck_assert(oracle_uniform(&params, 0x13198a2e) == uniform);
}
END_TEST

void add_oracle_probs_tests(TCase *tests) {
    tcase_add_loop_test(tests, probabilities_match_double_precision, 0, SETTINGS);
    tcase_add_loop_test(tests, draws_follow_the_oracle, 0, SETTINGS);
    tcase_add_test(tests, philox_known_answers);
}
