/* Frozen results. A change to one of these hashes means that a released seed lost its tokens. */
#include "math/numerics.h"
#include "npy/npy.h"
#include "support/scenario.h"
#include "support/support.h"

static const uint64_t golden[LEVELS] = {0xd6bd9bbafee594ec, 0xfb0380992cb9f63f, 0x71c70f1ee7570beb,
                                        0xbd5c2407e757f882, 0xf7015b87a528f455, 0xcbbeb95cb83c6588,
                                        0xa121fd648bccba45, 0xb2b3fce239c982c3, 0x25c5a654bbd26630,
                                        0xa093e59155e272c6};

static uint64_t mix(uint64_t hash, uint64_t value) {
    hash ^= value;
    return next_random(&hash);
}

static void assert_hash(uint64_t actual, uint64_t expected) {
    ck_assert_msg(actual == expected, "the hash is 0x%016llx, not 0x%016llx",
                  (unsigned long long)actual, (unsigned long long)expected);
}

/* The reference goes through the row for each draw, which takes minutes under an emulator. */
static size_t backends_for(const scenario *made) {
    return backend_count() - (is_light() && made->outputs.draws * made->batch.vocab > 1000000);
}

static uint64_t hash_of_level(size_t level, bool with_draft_probs) {
    static const size_t sizes[] = {1,  2,  3,   15,  16,  17,  31,  33,   63,
                                   64, 65, 127, 129, 511, 513, 777, 1025, 4097};
    uint64_t hash = 0;
    for (size_t i = 0; i < 8 * COUNT(sizes) + 2; i++) {
        size_t vocab = i == 0 ? 128256 : i == 1 ? 50257 : sizes[i % COUNT(sizes)];
        scenario made;
        make_scenario(&made, &(chooser){.state = i + 1000 * level}, (test_level)level,
                      i < 2 ? 2 : 4, vocab);
        made.drafts.probs = with_draft_probs ? made.drafts.probs : NULL;
        uint64_t result = run_scenario(&made, backend(0));
        for (size_t other = 1; other < backends_for(&made); other++)
            if (run_scenario(&made, backend(other)) != result)
                ck_abort_msg("%s and %s differ in scenario %zu", tkd_backend_name(0),
                             tkd_backend_name(other), i);
        hash = mix(hash, result);
        free_scenario(&made);
    }
    return hash;
}

START_TEST(scenarios) { assert_hash(hash_of_level((size_t)_i, true), golden[_i]); }
END_TEST

/* Release 0.1.0 trusted draft probabilities that are no distribution, as that level's are. Without
 * them, this is the release's own hash. */
START_TEST(decoding_without_draft_probabilities) {
    assert_hash(hash_of_level(LEVEL_DECODING, false), 0x8fd0108a9a0a2978);
}
END_TEST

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

/* Fails if a SLEEF release changes these functions, which the hashes above would report obscurely.
 */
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

void add_golden_tests(TCase *tests) {
    tcase_add_loop_test(tests, scenarios, 0, LEVELS);
    tcase_add_test(tests, decoding_without_draft_probabilities);
    add_backend_test(tests, real_logits);
    tcase_add_test(tests, exp_log_and_pow_give_the_pinned_bits);
}
