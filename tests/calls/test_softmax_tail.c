/* A probability is within 1e-5 of the true one, relatively, down to the smallest normal float. */
#include "math/numerics.h"
#include "npy/npy.h"
#include "support/support.h"

static void assert_true_softmax(tkd_context *context, tkd_params params, const float *logits,
                                size_t vocab) {
    const float *probs = probs_of(context, params, logits, vocab);
    double max = NONE, total = 0, temperature = params.temperature;
    for (size_t id = 0; id < vocab; id++)
        max = logits[id] > max ? logits[id] : max; /* fmax crashes GCC 12 for AArch64 */
    for (size_t id = 0; id < vocab; id++)
        total += exp((logits[id] - max) / temperature);
    for (size_t id = 0; id < vocab; id++) {
        double expected = exp((logits[id] - max) / temperature) / total;
        bool is_good = expected >= FLT_MIN
                           ? fabs(probs[id] / expected - 1) <= 1e-5
                           : probs[id] == 0 || fabs(probs[id] / expected - 1) <= 1e-5;
        if (!is_good)
            ck_abort_msg("token %zu has %.9g, not %.9g", id, probs[id], expected);
    }
}

START_TEST(real_rows) {
    static const float temperatures[] = {1, 0.7f, 0.3f, 0.11f};
    npy_logits file;
    ck_assert(npy_load(ROOT "/data/gpt2.npy", &file));
    for (size_t row = 0; row < (is_light() ? 1 : file.rows); row++) {
        tkd_params params = seeded_params();
        params.temperature = temperatures[row % COUNT(temperatures)];
        assert_true_softmax(BACKEND, params, (const float *)file.data + row * file.vocab,
                            file.vocab);
    }
    free(file.data);
}
END_TEST

/* The maximum is not a round number, so that subtracting it rounds. Every other round has a top-k,
 * which takes the path through a list of candidates. */
START_TEST(the_lowest_probabilities) {
    enum { VOCAB = 20001 };
    float *logits = temporary(VOCAB, sizeof *logits);
    uint64_t random = 1;
    for (int round = 0; round < (is_light() ? 4 : 40); round++) {
        tkd_params params = seeded_params();
        params.temperature = round % 4 ? (float)(0.2 + 2 * random_unit(&random)) : 1;
        params.top_k = round % 2 ? VOCAB - 1 : 0;
        logits[0] = (float)(40 * random_unit(&random));
        for (size_t id = 1; id + 1 < VOCAB; id++) {
            double depth =
                id % 2 ? 95 * random_unit(&random) : 87.336 + 0.001 * random_unit(&random);
            logits[id] = (float)(logits[0] - params.temperature * fmax(depth, round % 3 ? 30 : 0));
        }
        logits[VOCAB - 1] = NONE;
        assert_true_softmax(BACKEND, params, logits, VOCAB);
    }
}
END_TEST

START_TEST(a_fractional_weight_is_sleefs_exp) {
    size_t faults = 0;
    for (uint32_t bits = tkd_bits_of_float(-16); bits < tkd_bits_of_float(-87);
         bits += is_light() ? 1009 : 7) {
        float exponent = tkd_float_of_bits(bits);
        faults +=
            tkd_scaled_expf(exponent, TKD_WEIGHT_BITS) != tkd_expf(exponent) * TKD_BEST_WEIGHT;
    }
    ck_assert_uint_eq(faults, 0);
}
END_TEST

void add_softmax_tail_tests(TCase *tests) {
    add_backend_test(tests, real_rows);
    add_backend_test(tests, the_lowest_probabilities);
    tcase_add_test(tests, a_fractional_weight_is_sleefs_exp);
}
