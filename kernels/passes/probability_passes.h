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

#endif
