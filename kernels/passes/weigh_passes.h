/* The passes that give exact weights. passes.h says what each does. */
#ifndef TKD_WEIGH_PASSES_H
#define TKD_WEIGH_PASSES_H

#include "passes/exp.h"

INLINE void weigh_group(const float *logits, tkd_scale scale, float *to) {
    vf exponents[TOGETHER], weights[TOGETHER];
    load_exponents(logits, scale, exponents);
    exact_weights(exponents, weights);
    for (size_t v = 0; v < TOGETHER; v++)
        vf_store(to + v * LANES, vf_trunc(weights[v]));
}

static void weigh(const float *logits, size_t count, tkd_scale scale, float *weights) {
    size_t first = 0;
    for (; first + GROUP <= count; first += GROUP)
        weigh_group(logits + first, scale, weights + first);
    if (first == count)
        return;
    _Alignas(64) float last[GROUP];
    for (size_t i = 0; i < GROUP; i += LANES)
        vf_store(last + i, first + i < count
                               ? load_padded(logits + first + i, count - first - i, -INFINITY)
                               : vf_set(-INFINITY));
    weigh_group(last, scale, last);
    for (size_t i = 0; first + i < count; i += LANES)
        vf_store(weights + first + i, vf_load(last + i));
}

static uint64_t surprisal(const tkd_list *list, tkd_scale scale) {
    uint64_t total = 0;
    for (size_t first = 0; first < list->count; first += TKD_SEGMENT) {
        size_t end = tkd_min_size(first + TKD_SEGMENT, list->count);
        vsum segment = vsum_zero();
        for (size_t i = first; i < end; i += LANES) {
            vf gap = vf_sub(load_padded(list->logit + i, end - i, -INFINITY), vf_set(scale.max));
            vf exponent = clamped(vf_div(gap, vf_set(scale.temperature)));
            vf weight = load_padded(list->weight + i, end - i, 0);
            segment = vsum_add(segment, vf_mul(weight, negated(exponent)));
        }
        total += vsum_total(segment);
    }
    return total;
}

static void weigh_view(const tkd_blocks *shared, tkd_scale scale, float floor, uint64_t *running) {
    const tkd_blocks view = *shared;
    uint64_t total = 0;
    for (size_t block = 0; block < view.blocks;) {
        size_t end = tkd_min_size(block + TKD_SEGMENT / TKD_BLOCK, view.blocks);
        vsum segment = vsum_zero();
        for (; block < end; block++) {
            if (view.block_max[block] < floor)
                continue;
            _Alignas(64) float spare[TKD_BLOCK];
            const float *logits = floats_of(&view, block, spare);
#pragma GCC unroll 1
            for (size_t at = 0; at < TKD_BLOCK; at += GROUP) {
                vf exponents[TOGETHER], weights[TOGETHER];
                load_exponents(logits + at, scale, exponents);
                exact_weights(exponents, weights);
                for (size_t v = 0; v < TOGETHER; v++)
                    segment = vsum_add(segment, weights[v]);
            }
        }
        *running++ = total += vsum_total(segment);
    }
}

#endif
