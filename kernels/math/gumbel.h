/* The Gumbel draw's noise and keys. docs/sampling.md has the definition, which is frozen.
 *
 * Token i has a value E_i ~ Exp(1), and the winner has the largest key, logit - T ln E_i. The
 * values are made from the top down, so that one number bounds a whole block: of 64 such values the
 * least is Exp(64) and is equally likely to be any token's, and each other exceeds it by a new
 * Exp(1). All of it is integers and basic operations on doubles, so it needs no library to give the
 * same bits. */
#ifndef TKD_GUMBEL_H
#define TKD_GUMBEL_H

#include "numerics.h"
#include "random.h"

#define TKD_NOISE_BLOCK 64 /* tokens */
/* A call of Philox gives four words. A group of 16 calls serves 64 blocks: the first words go to
 * the first 16 blocks, and so on, so that vectors of any width can make them in place. */
#define TKD_NOISE_CALLS 16
#define TKD_NOISE_GROUP 64 /* blocks */

/* One draw's own key for Philox, and the upper half of its counter. */
typedef struct {
    uint64_t key;
    uint32_t upper[2];
} tkd_noise;

/* What a call of Philox is for: blocks' leading words, the rest of a block's noise, or tokens. */
enum { TKD_NOISE_LEADING, TKD_NOISE_OF_BLOCK, TKD_NOISE_OF_TOKENS };

TKD_HOST_DEVICE tkd_noise tkd_noise_of(const tkd_params *params, uint32_t draw) {
    uint32_t words[4] = {(uint32_t)params->step, (uint32_t)(params->step >> 32),
                         TKD_RANDOM_NOISE + draw, params->stream};
    tkd_philox(words, params->seed);
    return (tkd_noise){(uint64_t)words[1] << 32 | words[0], {words[2], words[3]}};
}

TKD_HOST_DEVICE void tkd_noise_words(tkd_noise noise, uint32_t kind, uint32_t call,
                                     uint32_t words[4]) {
    words[0] = call;
    words[1] = kind;
    words[2] = noise.upper[0];
    words[3] = noise.upper[1];
    tkd_philox(words, noise.key);
}

/* A block's leading word: the first 32 bits of the uniform behind its least value. */
TKD_HOST_DEVICE uint32_t tkd_leading_word(tkd_noise noise, uint32_t block) {
    uint32_t words[4], call = block / TKD_NOISE_GROUP * TKD_NOISE_CALLS + block % TKD_NOISE_CALLS;
    tkd_noise_words(noise, TKD_NOISE_LEADING, call, words);
    return words[block / TKD_NOISE_CALLS % 4];
}

typedef struct {
    double uniform;
    uint32_t holder; /* the index, in the block, of the token that has the least value */
} tkd_block_noise;

/* The uniform has 52 bits, since it alone lets a token of the far tail win. */
TKD_HOST_DEVICE tkd_block_noise tkd_block_noise_of(tkd_noise noise, uint32_t block,
                                                   uint32_t leading) {
    uint32_t words[4];
    tkd_noise_words(noise, TKD_NOISE_OF_BLOCK, block, words);
    int64_t bits = (int64_t)((uint64_t)leading << 20 | words[0] >> 12);
    return (tkd_block_noise){((double)bits + 0.5) * 0x1p-52, words[1] >> 26};
}

TKD_HOST_DEVICE uint32_t tkd_token_word(tkd_noise noise, uint32_t id) {
    uint32_t words[4];
    tkd_noise_words(noise, TKD_NOISE_OF_TOKENS, id / 4, words);
    return words[id % 4];
}

/* The uniform behind a token's excess over its block's least value. The holder has 0. */
TKD_HOST_DEVICE double tkd_token_uniform(tkd_block_noise block, uint32_t id, uint32_t word) {
    return id % TKD_NOISE_BLOCK == block.holder ? 0 : ((double)word + 0.5) * 0x1p-32;
}

/* ln((1 + s) / (1 - s)) for |s| < 0.172, where the terms left out are below 2^-60 of it. */
TKD_HOST_DEVICE double tkd_log_of_ratio(double s) {
    static const double inverses[] = {1.0 / 21, 1.0 / 19, 1.0 / 17, 1.0 / 15, 1.0 / 13, 1.0 / 11,
                                      1.0 / 9,  1.0 / 7,  1.0 / 5,  1.0 / 3,  1};
    double square = s * s, series = 0;
    for (size_t i = 0; i < sizeof inverses / sizeof *inverses; i++)
        series = series * square + inverses[i];
    return 2 * s * series;
}

/* For a positive, normal x. */
TKD_HOST_DEVICE double tkd_plain_log(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    uint64_t fraction = bits & 0xfffffffffffffu;
    int halved = fraction >= 0x6a00000000000u; /* at about the root of 2 */
    int octaves = (int)(bits >> 52) - 1023 + halved;
    bits = fraction | (uint64_t)(1023 - halved) << 52;
    memcpy(&x, &bits, sizeof x);
    return tkd_log_of_ratio((x - 1) / (x + 1)) + octaves * TKD_LN2;
}

/* -ln(1 - uniform), which only rounding can take below the uniform. */
TKD_HOST_DEVICE double tkd_exponential(double uniform) {
    return uniform < 0.25 ? tkd_log_of_ratio(uniform / (2 - uniform)) : -tkd_plain_log(1 - uniform);
}

/* -ln E. It lies between -3.2 and 41. */
TKD_HOST_DEVICE double tkd_gumbel(tkd_block_noise block, double token_uniform) {
    return -tkd_plain_log(tkd_exponential(block.uniform) / TKD_NOISE_BLOCK +
                          tkd_exponential(token_uniform));
}

/* logit + T * gumbel. The sum is kept whole, in two parts, or a large logit would swallow the
 * noise. */
typedef struct {
    double rounded, rest;
    int32_t id;
} tkd_key;

#define TKD_NO_KEY ((tkd_key){-INFINITY, 0, -1})

TKD_HOST_DEVICE tkd_key tkd_key_of(int32_t id, float logit, float temperature, double gumbel) {
    double noise = temperature * gumbel, rounded = logit + noise, of_noise = rounded - logit;
    return (tkd_key){rounded, (logit - (rounded - of_noise)) + (noise - of_noise), id};
}

TKD_HOST_DEVICE bool tkd_key_beats(tkd_key a, tkd_key b) {
    if (a.rounded != b.rounded)
        return a.rounded > b.rounded;
    return a.rest != b.rest ? a.rest > b.rest : a.id < b.id;
}

/* A token's key, from nothing but the noise. */
TKD_HOST_DEVICE tkd_key tkd_key_of_token(tkd_noise noise, int32_t id, float logit,
                                         float temperature) {
    uint32_t number = (uint32_t)id / TKD_NOISE_BLOCK;
    tkd_block_noise block = tkd_block_noise_of(noise, number, tkd_leading_word(noise, number));
    double uniform = tkd_token_uniform(block, (uint32_t)id, tkd_token_word(noise, (uint32_t)id));
    return tkd_key_of(id, logit, temperature, tkd_gumbel(block, uniform));
}

/* ---- A cheap bound, which changes no result ---- */

/* Covers every rounding in a bound and in what it is compared with. The values that can matter are
 * below 128, so each rounding is under 1e-5. */
#define TKD_BOUND_MARGIN 1e-3f

/* At least -ln(value / 2^octaves), and at most 0.07 more. As an integer, a float's bits follow its
 * logarithm at each power of two, and are a straight line between. */
TKD_HOST_DEVICE float tkd_bound_of_minus_log(float value, int octaves) {
    return (float)((127 + octaves) * TKD_LN2 + TKD_BOUND_MARGIN) -
           (float)(int32_t)tkd_bits_of_float(value) * (float)(TKD_LN2 * 0x1p-23);
}

/* At least the Gumbel value of any token in the block: E is at least its uniform over 64. */
TKD_HOST_DEVICE float tkd_bound_of_block(uint32_t leading) {
    return tkd_bound_of_minus_log((float)(int32_t)(leading >> 1), 37);
}

/* The leading word that bounds a block of a slice, which can straddle two blocks of the row. */
TKD_HOST_DEVICE uint32_t tkd_least_leading(const uint32_t *leading, bool straddles) {
    return leading[straddles] < leading[0] ? leading[straddles] : leading[0];
}

#endif
