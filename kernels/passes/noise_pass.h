/* The pass behind the Gumbel draw. passes.h says what it does. */
#ifndef TKD_NOISE_PASS_H
#define TKD_NOISE_PASS_H

#include "passes/common.h"

_Static_assert(TKD_NOISE_BLOCK == TKD_BLOCK && 4 * TKD_NOISE_CALLS == TKD_BLOCK,
               "the noise's blocks are the view's, and its calls fill their padding");

/* Plain C, which compilers vectorise: nothing else needs a wide product. */
INLINE void bound_noise(tkd_noise noise, uint32_t first_call, float bounds[4 * TKD_NOISE_CALLS]) {
#pragma GCC unroll 1
    for (uint32_t call = 0; call < TKD_NOISE_CALLS; call++) {
        uint32_t words[4];
        tkd_noise_words(noise, TKD_NOISE_LEADING, first_call + call, words);
        for (size_t word = 0; word < 4; word++)
            bounds[word * TKD_NOISE_CALLS + call] = tkd_bound_of_block(words[word]);
    }
}

static float bound_keys(const float *block_max, size_t blocks, tkd_scale scale, tkd_noise noise,
                        float *bounds) {
    /* Where a gap overflows, the least float still bounds it. */
    vf best = vf_set(-INFINITY), least = vf_limit(-FLT_MAX);
    for (size_t first = 0; first < blocks; first += TKD_BLOCK)
        bound_noise(noise, (uint32_t)first / 4, bounds + first);
    for (size_t at = 0; at < blocks; at += LANES) {
        vf gap = vf_max(vf_sub(vf_load(block_max + at), vf_set(scale.max)), least);
        vf bound = vf_add(vf_div(gap, vf_set(scale.temperature)), vf_load(bounds + at));
        vf_store(bounds + at, bound);
        best = vf_max(load_padded(bounds + at, blocks - at, -INFINITY), best);
    }
    return vf_largest(best);
}

#endif
