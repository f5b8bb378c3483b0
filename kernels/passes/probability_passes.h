/* The passes that give a caller's probabilities. passes.h says what each does. */
#ifndef TKD_PROBABILITY_PASSES_H
#define TKD_PROBABILITY_PASSES_H

#include "passes/exp.h"

INLINE vsum add_group_with_tail(vsum total, const float *logits, const weigher *by, float *to) {
    vf exponents[TOGETHER], weights[TOGETHER];
    load_exponents(logits, by, exponents);
    exact_weights(exponents, weights);
    for (size_t v = 0; v < TOGETHER; v++) {
        total = vsum_add(total, weights[v]);
        vf_store(to + v * LANES, weights[v]);
    }
    return total;
}

static uint64_t weigh_with_tail(const float *logits, size_t count, tkd_scale scale,
                                float *weights) {
    weigher by = weigher_of(scale);
    by.lowest = vf_limit(TKD_LOWEST_TAIL_EXPONENT);
    vsum total = vsum_zero();
    size_t first = 0;
    for (; first + GROUP <= count; first += GROUP)
        total = add_group_with_tail(total, logits + first, &by, weights + first);
    if (first < count) {
        _Alignas(64) float last[GROUP];
        for (size_t i = 0; i < GROUP; i++)
            last[i] = first + i < count ? logits[first + i] : -INFINITY;
        total = add_group_with_tail(total, last, &by, last);
        memcpy(weights + first, last, (count - first) * sizeof *last);
    }
    return vsum_total(total);
}

static void normalise(float *weights, size_t count, uint64_t total) {
    float lightest = tkd_lightest_reported(total), divisor = (float)total;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vf weight = vf_load(weights + i);
        weight = vf_select(vf_ge(weight, vf_set(lightest)), weight, vf_set(0));
        vf_store(weights + i, vf_div(weight, vf_set(divisor)));
    }
    for (; i < count; i++)
        weights[i] = (weights[i] >= lightest ? weights[i] : 0) / divisor;
}

/* Each loop is plain, with its choices made outside it, and the compiler vectorises it. */
INLINE void gradient_of_block(const float *probs, size_t count, tkd_slope slope, uint32_t dtype,
                              void *to) {
    float values[TKD_BLOCK];
    if (slope.logarithm != 0)
        for (size_t i = 0; i < count; i++)
            values[i] = tkd_gradient_at(slope, true, probs[i]);
    else
        for (size_t i = 0; i < count; i++)
            values[i] = tkd_gradient_at(slope, false, probs[i]);
    if (dtype == TKD_F32)
        for (size_t i = 0; i < count; i++)
            tkd_store_as(TKD_F32, to, i, values[i]);
    else if (dtype == TKD_F16)
        for (size_t i = 0; i < count; i++)
            tkd_store_as(TKD_F16, to, i, values[i]);
    else
        for (size_t i = 0; i < count; i++)
            tkd_store_as(TKD_BF16, to, i, values[i]);
}

static void gradient(const float *probs, size_t count, tkd_slope slope, uint32_t dtype, void *to) {
    size_t first = 0, size = tkd_dtype_size(dtype);
    for (; first + TKD_BLOCK <= count; first += TKD_BLOCK)
        gradient_of_block(probs + first, TKD_BLOCK, slope, dtype, (char *)to + first * size);
    for (; first < count; first++)
        tkd_store_as(dtype, to, first, tkd_gradient_at(slope, slope.logarithm != 0, probs[first]));
}

#endif
