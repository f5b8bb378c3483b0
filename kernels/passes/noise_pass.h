/* The passes behind the Gumbel draw. passes.h says what each does. */
#ifndef TKD_NOISE_PASS_H
#define TKD_NOISE_PASS_H

#include "passes/common.h"

_Static_assert(TKD_NOISE_BLOCK == TKD_BLOCK && TKD_NOISE_GROUP == TKD_BLOCK &&
                   TKD_NOISE_CALLS % LANES == 0,
               "the noise's blocks are the view's, and its groups fill their padding");

/* Vectors of counters whose rounds overlap. A watermark needs most of a row's words, and so can
 * fill more. */
#define COUNTERS (LANES == 1 ? 1 : 2)
#define WATERMARK_COUNTERS (LANES == 1 ? 1 : 4)
#define WATERMARK_BLOCKS ((WATERMARK_COUNTERS * LANES + TKD_NOISE_CALLS - 1) / TKD_NOISE_CALLS)

INLINE void philox_round(vu words[4], uint32_t key_low, uint32_t key_high) {
    vu first = words[0], second = words[2];
    words[0] =
        vu_xor(vu_mul_high(second, TKD_PHILOX_SECOND_FACTOR), vu_xor(words[1], vu_set(key_low)));
    words[1] = vu_mul_low(second, TKD_PHILOX_SECOND_FACTOR);
    words[2] =
        vu_xor(vu_mul_high(first, TKD_PHILOX_FIRST_FACTOR), vu_xor(words[3], vu_set(key_high)));
    words[3] = vu_mul_low(first, TKD_PHILOX_FIRST_FACTOR);
}

/* Each vector of `words` gets the calls that count on from its entry of `calls`. */
INLINE void philox_calls(tkd_noise noise, uint32_t kind, const uint32_t *calls, size_t vectors,
                         vu words[][4]) {
    for (size_t v = 0; v < vectors; v++) {
        words[v][0] = vu_count_from(calls[v]);
        words[v][1] = vu_set(kind);
        words[v][2] = vu_set(noise.upper[0]);
        words[v][3] = vu_set(noise.upper[1]);
    }
    TKD_UNROLL_ROUNDS
    for (uint32_t round = 0; round < TKD_PHILOX_ROUNDS; round++)
        for (size_t v = 0; v < vectors; v++)
            philox_round(words[v], (uint32_t)noise.key + round * TKD_PHILOX_LOW_STEP,
                         (uint32_t)(noise.key >> 32) + round * TKD_PHILOX_HIGH_STEP);
}

INLINE void store_words(const vu words[4], size_t call, uint32_t *made) {
    uint32_t *to = made + call / TKD_NOISE_CALLS * TKD_NOISE_GROUP + call % TKD_NOISE_CALLS;
    for (size_t word = 0; word < 4; word++)
        vu_store(to + word * TKD_NOISE_CALLS, words[word]);
}

static void noise_words(tkd_noise noise, uint32_t kind, size_t first_group, size_t groups,
                        uint32_t *made) {
    for (size_t first = 0; first < groups * TKD_NOISE_CALLS; first += (size_t)COUNTERS * LANES) {
        uint32_t calls[COUNTERS];
        vu words[COUNTERS][4];
        for (size_t v = 0; v < COUNTERS; v++)
            calls[v] = (uint32_t)(first_group * TKD_NOISE_CALLS + first + v * LANES);
        philox_calls(noise, kind, calls, COUNTERS, words);
        for (size_t v = 0; v < COUNTERS; v++)
            store_words(words[v], first + v * LANES, made);
    }
}

INLINE void make_watermark_words(tkd_watermark watermark, const uint32_t blocks[WATERMARK_BLOCKS],
                                 uint32_t *made) {
    for (size_t first = 0; first < (size_t)WATERMARK_BLOCKS * TKD_NOISE_CALLS;
         first += (size_t)WATERMARK_COUNTERS * LANES) {
        uint32_t calls[WATERMARK_COUNTERS];
        vu words[WATERMARK_COUNTERS][4];
        for (size_t v = 0, call = first; v < WATERMARK_COUNTERS; v++, call += LANES)
            calls[v] = blocks[call / TKD_NOISE_CALLS] * TKD_NOISE_CALLS +
                       (uint32_t)(call % TKD_NOISE_CALLS);
        philox_calls(watermark.noise, watermark.kind, calls, WATERMARK_COUNTERS, words);
        for (size_t v = 0; v < WATERMARK_COUNTERS; v++)
            store_words(words[v], first + v * LANES, made);
    }
}

static void lead_watermark(tkd_watermark watermark, const int32_t *blocks, size_t count,
                           uint32_t *leading) {
    for (size_t first = 0; first < count; first += WATERMARK_BLOCKS) {
        uint32_t taken[WATERMARK_BLOCKS]; /* the last block fills any that are left */
        _Alignas(64) uint32_t made[WATERMARK_BLOCKS * TKD_BLOCK];
        for (size_t i = 0; i < WATERMARK_BLOCKS; i++)
            taken[i] = (uint32_t)blocks[tkd_min_size(first + i, count - 1)];
        make_watermark_words(watermark, taken, made);
        for (size_t i = 0; i < WATERMARK_BLOCKS; i++) {
            uint32_t largest = 0;
            for (size_t at = i * TKD_BLOCK; at < (i + 1) * TKD_BLOCK; at++)
                largest = made[at] > largest ? made[at] : largest;
            leading[taken[i]] = tkd_leading_of_watermark(largest);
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
