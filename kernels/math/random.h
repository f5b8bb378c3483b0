/* Counter-based randomness: a value depends on its coordinates and on no hidden state. */
#ifndef TKD_RANDOM_H
#define TKD_RANDOM_H

#include "base/compiler.h"
#include "tokendraw.h"

/* Draws take the numbers below TKD_MAX_DRAWS. Each other use has a number of its own, so that it is
 * independent of the draws, and of a draft model that shares the seed. */
#define TKD_RANDOM_XTC 0x80000000u
#define TKD_RANDOM_ACCEPT 0x80000001u
#define TKD_RANDOM_REPLACE 0x80000002u
#define TKD_RANDOM_BRANCH 0x80000003u
#define TKD_RANDOM_NOISE 0xc0000000u /* plus the draw's number */

/* Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3". */
#define TKD_PHILOX_ROUNDS 10
#define TKD_PHILOX_FIRST_FACTOR 0xD2511F53u
#define TKD_PHILOX_SECOND_FACTOR 0xCD9E8D57u
#define TKD_PHILOX_LOW_STEP 0x9E3779B9u
#define TKD_PHILOX_HIGH_STEP 0xBB67AE85u

TKD_HOST_DEVICE void tkd_philox(uint32_t counter[4], uint64_t key) {
    uint32_t key_low = (uint32_t)key, key_high = (uint32_t)(key >> 32);
    TKD_UNROLL(10)
    for (int round = 0; round < TKD_PHILOX_ROUNDS; round++) {
        uint64_t first = (uint64_t)TKD_PHILOX_FIRST_FACTOR * counter[0];
        uint64_t second = (uint64_t)TKD_PHILOX_SECOND_FACTOR * counter[2];
        counter[0] = (uint32_t)(second >> 32) ^ counter[1] ^ key_low;
        counter[1] = (uint32_t)second;
        counter[2] = (uint32_t)(first >> 32) ^ counter[3] ^ key_high;
        counter[3] = (uint32_t)first;
        key_low += TKD_PHILOX_LOW_STEP;
        key_high += TKD_PHILOX_HIGH_STEP;
    }
}

TKD_HOST_DEVICE uint64_t tkd_random_bits(const tkd_params *params, uint32_t number) {
    uint32_t words[4] = {(uint32_t)params->step, (uint32_t)(params->step >> 32), number,
                         params->stream};
    tkd_philox(words, params->seed);
    return (uint64_t)words[0] << 32 | words[1];
}

TKD_HOST_DEVICE double tkd_random(const tkd_params *params, uint32_t number) {
    return (double)(tkd_random_bits(params, number) >> 11) * 0x1p-53;
}

TKD_HOST_DEVICE double tkd_uniform(const tkd_params *params, uint32_t draw) {
    return params->uniforms ? params->uniforms[draw] : tkd_random(params, draw);
}

#endif
