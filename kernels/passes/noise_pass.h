/* The passes behind the Gumbel draw. passes.h says what each does. */
#ifndef TKD_NOISE_PASS_H
#define TKD_NOISE_PASS_H

#include "passes/common.h"

_Static_assert(TKD_NOISE_BLOCK == TKD_BLOCK && TKD_NOISE_GROUP == TKD_BLOCK &&
                   TKD_NOISE_CALLS % LANES == 0,
               "the noise's blocks are the view's, and its groups fill their padding");

/* Vectors of counters whose rounds overlap. */
#define COUNTERS (LANES == 1 ? 1 : 2)

INLINE void philox_round(vu words[4], uint32_t key_low, uint32_t key_high) {
    vu first = words[0], second = words[2];
    words[0] =
        vu_xor(vu_mul_high(second, TKD_PHILOX_SECOND_FACTOR), vu_xor(words[1], vu_set(key_low)));
    words[1] = vu_mul_low(second, TKD_PHILOX_SECOND_FACTOR);
    words[2] =
        vu_xor(vu_mul_high(first, TKD_PHILOX_FIRST_FACTOR), vu_xor(words[3], vu_set(key_high)));
    words[3] = vu_mul_low(first, TKD_PHILOX_FIRST_FACTOR);
}

static void noise_words(tkd_noise noise, uint32_t kind, size_t first_group, size_t groups,
                        uint32_t *made) {
    for (size_t first = 0; first < groups * TKD_NOISE_CALLS; first += (size_t)COUNTERS * LANES) {
        vu words[COUNTERS][4];
        for (size_t v = 0; v < COUNTERS; v++) {
            words[v][0] =
                vu_count_from((uint32_t)(first_group * TKD_NOISE_CALLS + first + v * LANES));
            words[v][1] = vu_set(kind);
            words[v][2] = vu_set(noise.upper[0]);
            words[v][3] = vu_set(noise.upper[1]);
        }
        TKD_UNROLL_ROUNDS
        for (uint32_t round = 0; round < TKD_PHILOX_ROUNDS; round++)
            for (size_t v = 0; v < COUNTERS; v++)
                philox_round(words[v], (uint32_t)noise.key + round * TKD_PHILOX_LOW_STEP,
                             (uint32_t)(noise.key >> 32) + round * TKD_PHILOX_HIGH_STEP);
        for (size_t v = 0; v < COUNTERS; v++) {
            size_t call = first + v * LANES;
            uint32_t *to = made + call / TKD_NOISE_CALLS * TKD_NOISE_GROUP + call % TKD_NOISE_CALLS;
            for (size_t word = 0; word < 4; word++)
                vu_store(to + word * TKD_NOISE_CALLS, words[v][word]);
        }
    }
}

static float bound_keys(const float *block_max, size_t blocks, tkd_scale scale,
                        const uint32_t *leading, bool straddles, float *bounds) {
    for (size_t i = 0; i < blocks; i++)
        bounds[i] = tkd_bound_of_block(tkd_least_leading(leading + i, straddles));
    for (size_t i = blocks; i % TKD_BLOCK; i++)
        bounds[i] = -INFINITY;
    /* Where a gap overflows, the least float still bounds it. */
    vf best = vf_set(-INFINITY), least = vf_limit(-FLT_MAX);
    for (size_t at = 0; at < blocks; at += LANES) {
        vf gap = vf_max(vf_sub(vf_load(block_max + at), vf_set(scale.max)), least);
        vf bound = vf_add(vf_div(gap, vf_set(scale.temperature)), vf_load(bounds + at));
        vf_store(bounds + at, bound);
        best = vf_max(bound, best);
    }
    return vf_largest(best);
}

#endif
