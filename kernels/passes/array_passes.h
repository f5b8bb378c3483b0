/* Maps and sums over arrays. passes.h says what each does. */
#ifndef TKD_ARRAY_PASSES_H
#define TKD_ARRAY_PASSES_H

#include "passes/common.h"

static bool any_reaches(const void *logits, uint32_t dtype, size_t count, float floor) {
    size_t at = 0;
    for (; at + TKD_BLOCK <= count; at += TKD_BLOCK) {
        unsigned reach = 0;
        for (size_t v = 0; v < BLOCK_VECTORS; v++)
            reach |= vm_bits(vf_ge(load_logits(logits, dtype, at + v * LANES), vf_set(floor)));
        if (reach)
            return true;
    }
    while (at < count && !(tkd_load_logit(logits, dtype, at) >= floor))
        at++;
    return at < count;
}

static void fold(const float *values, size_t count, size_t groups, float *maxima) {
    for (size_t group = 0; group < groups; group += LANES) {
        vf best = vf_set(-INFINITY);
        for (size_t i = group; i < count; i += groups)
            best = vf_max(best, vf_load(values + i));
        vf_store(maxima + group, best);
    }
}

static void extremes(const float *values, size_t count, float *min, float *max) {
    vf low = vf_set(values[0]), high = low;
    for (size_t i = 0; i < count; i += LANES) {
        vf value = load_padded(values + i, count - i, values[0]);
        low = vf_min(low, value);
        high = vf_max(high, value);
    }
    *min = smallest(low);
    *max = vf_largest(high);
}

static uint64_t sum(const float *weights, size_t count, uint64_t *running) {
    uint64_t total = 0;
    size_t first = 0;
    for (; first + TKD_CHUNK <= count; first += TKD_CHUNK) {
        vsum chunk = vsum_zero();
        for (size_t i = first; i < first + TKD_CHUNK; i += LANES)
            chunk = vsum_add(chunk, vf_load(weights + i));
        *running++ = total += vsum_total(chunk);
    }
    if (first == count)
        return total;
    vsum last = vsum_zero();
    for (size_t i = first; i < count; i += LANES)
        last = vsum_add(last, load_padded(weights + i, count - i, 0));
    return *running = total + vsum_total(last);
}

static uint64_t gap_sum(const tkd_list *list, tkd_span span, const float *mean) {
    uint64_t total = 0;
    for (size_t first = 0; first < list->count; first += TKD_SEGMENT) {
        size_t end = tkd_min_size(first + TKD_SEGMENT, list->count);
        vsum segment = vsum_zero();
        for (size_t i = first; i < end; i += LANES) {
            vf logits = load_padded(list->logit + i, end - i, NAN);
            vf below = vf_sub(vf_set(span.max), vf_mul(logits, vf_set(span.factor)));
            vf gap = vf_div(below, vf_set(span.range));
            if (mean) {
                vf deviation = vf_sub(gap, vf_set(*mean));
                gap = vf_mul(deviation, deviation);
            }
            segment = vsum_add(segment, in_weights(vf_max(gap, vf_set(0))));
        }
        total += vsum_total(segment);
    }
    return total;
}

static void rescale(float *values, size_t count, float origin, float divisor, float offset) {
    for (size_t i = 0; i < count; i += LANES) {
        vf scaled = vf_div(vf_sub(vf_load(values + i), vf_set(origin)), vf_set(divisor));
        vf_store(values + i, vf_add(vf_sub(scaled, vf_set(offset)), vf_set(0)));
    }
}

static bool residual(const float *weights, size_t count, uint64_t total, float *draft) {
    vf zero = vf_set(0), divisor = vf_set((float)total);
    unsigned valid = ALL_LANES;
    for (size_t i = 0; i < count; i += LANES) {
        vf weight = load_padded(weights + i, count - i, 0);
        vf q = vf_select(vf_gt(weight, zero), vf_load(draft + i), zero);
        valid &= vm_bits(vf_ge(q, zero)) & vm_bits(vf_ge(vf_set(1), q));
        vf excess = vf_max(vf_sub(vf_div(weight, divisor), q), zero);
        vf_store(draft + i, vf_trunc(in_weights(vf_min(excess, vf_set(1)))));
    }
    return valid == ALL_LANES;
}

static bool add_mass(const float *probs, size_t count, uint64_t *mass) {
    vf zero = vf_set(0), one = vf_set(1);
    unsigned valid = ALL_LANES;
    for (size_t first = 0; first < count; first += TKD_SEGMENT) {
        vsum segment = vsum_zero();
        for (size_t i = first; i < tkd_min_size(first + TKD_SEGMENT, count); i += LANES) {
            vf q = vf_load(probs + i);
            valid &= vm_bits(vf_ge(q, zero)) & vm_bits(vf_ge(one, q));
            segment = vsum_add(segment, in_weights(vf_min(vf_max(q, zero), one)));
        }
        *mass += vsum_total(segment);
    }
    return valid == ALL_LANES;
}

#endif
