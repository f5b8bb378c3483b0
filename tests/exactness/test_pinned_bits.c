/* Frozen results that the vectors cannot hold: tokens of real logits, and exp, log and pow. */
#include "math/numerics.h"
#include "npy/npy.h"
#include "support/support.h"

static uint64_t mix(uint64_t hash, uint64_t value) {
    hash ^= value;
    return next_random(&hash);
}

static void assert_hash(uint64_t actual, uint64_t expected) {
    ck_assert_msg(actual == expected, "the hash is 0x%016llx, not 0x%016llx",
                  (unsigned long long)actual, (unsigned long long)expected);
}

START_TEST(real_logits) {
    npy_logits logits;
    ck_assert(npy_load(ROOT "/data/gpt2.npy", &logits));
    tkd_params params = seeded_params();
    tkd_batch batch = tkd_batch_of(logits.data, logits.rows, logits.vocab, &params);
    int32_t *tokens = temporary(logits.rows, sizeof *tokens);
    tkd_outputs outputs = tkd_outputs_of(tokens, NULL);
    uint64_t hash = 0;
    for (params.step = 0; params.step < 4; params.step++) {
        params.top_k = params.step & 1 ? 40 : 0;
        params.top_p = params.step & 2 ? 0.95 : 1;
        ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_OK);
        for (size_t row = 0; row < logits.rows; row++)
            hash = mix(hash, (uint64_t)tokens[row]);
    }
    free(logits.data);
    assert_hash(hash, 0x76119040ce954154);
}
END_TEST

#ifdef TKD_WITH_SLEEF
#define MATH_HASH 0x208147f38ed1b475
#else
#define MATH_HASH 0x751c67527526dac9
#endif

/* Fails if a SLEEF release changes these functions. The vectors would fail too, but obscurely. */
START_TEST(exp_log_and_pow_give_the_pinned_bits) {
    uint64_t hash = 0;
    for (uint32_t bits = 0xb0000000; bits <= tkd_bits_of_float(-30); bits += 1009)
        hash = mix(hash, tkd_bits_of_float(tkd_expf(tkd_float_of_bits(bits))));
    for (int i = 1; i < 2000; i++) {
        double values[] = {tkd_log(i * 0.37), tkd_exp(i * -0.01), tkd_pow(1.75, i * 0.05)};
        uint64_t bits[3];
        memcpy(bits, values, sizeof bits);
        hash = mix(mix(mix(hash, bits[0]), bits[1]), bits[2]);
    }
    assert_hash(hash, MATH_HASH);
}
END_TEST

void add_pinned_bits_tests(TCase *tests) {
    add_backend_test(tests, real_logits);
    tcase_add_test(tests, exp_log_and_pow_give_the_pinned_bits);
}
