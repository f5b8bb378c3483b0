/* The maximum of a block of f16 or bf16, for an instruction set that gains nothing from 16-bit
 * lanes. Include it after the other primitives. */
#ifndef TKD_WIDENED_HALVES_H
#define TKD_WIDENED_HALVES_H

#include "base/sizes.h"

typedef vnan vhalf_nan;

static inline vhalf_nan vhalf_nan_none(void) { return vnan_none(); }

static inline vf load_half_vector(const uint16_t *from, bool is_f16) {
    return is_f16 ? vf_load_f16(from) : vf_load_bf16(from);
}

/* A vector whose largest lane is the block's maximum. */
static inline vf vf_max_of_halves(const uint16_t *block, bool is_f16, vhalf_nan *seen) {
    vf best = vf_set(-INFINITY);
    for (size_t at = 0; at < TKD_BLOCK; at += 2 * (size_t)LANES) {
        vf pair = vf_max_noting_nan(load_half_vector(block + at, is_f16),
                                    load_half_vector(block + at + LANES, is_f16), seen);
        best = at ? vf_max(pair, best) : pair;
    }
    return best;
}

static inline bool vhalf_nan_any(vhalf_nan seen, bool is_f16) {
    (void)is_f16;
    return vnan_any(seen);
}

#endif
