/* The passes that give exact weights. passes.h says what each does. */
#ifndef TKD_WEIGH_PASSES_H
#define TKD_WEIGH_PASSES_H

#include "passes/exp.h"

INLINE void weigh_group(const float *logits, const weigher *by, float *to) {
    vf exponents[TOGETHER], weights[TOGETHER];
    load_exponents(logits, by, exponents);
    exact_weights(exponents, weights);
    for (size_t v = 0; v < TOGETHER; v++)
        vf_store(to + v * LANES, vf_trunc(weights[v]));
}

static void weigh(const float *logits, size_t count, tkd_scale scale, float *weights) {
    const weigher by = weigher_of(scale);
    size_t first = 0;
    for (; first + GROUP <= count; first += GROUP)
        weigh_group(logits + first, &by, weights + first);
    if (first == count)
        return;
    _Alignas(64) float last[GROUP];
    for (size_t i = 0; i < GROUP; i += LANES)
        vf_store(last + i, first + i < count
                               ? load_padded(logits + first + i, count - first - i, -INFINITY)
                               : vf_set(-INFINITY));
    weigh_group(last, &by, last);
    for (size_t i = 0; first + i < count; i += LANES)
        vf_store(weights + first + i, vf_load(last + i));
}

INLINE uint64_t surprisal_of_run(const float *logits, const float *weights, size_t count,
                                 const weigher *by) {
    vsum total = vsum_zero();
    for (size_t i = 0; i < count; i += LANES) {
        vf gap = vf_sub(load_padded(logits + i, count - i, -INFINITY), by->max);
        vf exponent = clamped(by, by->divides ? vf_div(gap, by->temperature) : gap);
        total = vsum_add(total, vf_mul(load_padded(weights + i, count - i, 0), negated(exponent)));
    }
    return vsum_total(total);
}

static uint64_t surprisal(const tkd_list *list, tkd_scale scale) {
    const weigher by = weigher_of(scale);
    uint64_t total = 0;
    for (size_t first = 0; first < list->count; first += TKD_SEGMENT)
        total += surprisal_of_run(list->logit + first, list->weight + first,
                                  tkd_min_size(TKD_SEGMENT, list->count - first), &by);
    return total;
}

/* Returns the weight of a segment's blocks and, if it `stores`, writes that of each token. */
INLINE uint64_t weigh_segment(const float *logits, const float *block_max, size_t blocks,
                              float floor, const weigher *by, bool stores, float *to) {
    vsum total = vsum_zero();
    for (size_t at = 0; at < blocks * TKD_BLOCK; at += GROUP) {
        if (block_max[at / TKD_BLOCK] < floor) {
            for (size_t v = 0; stores && v < TOGETHER; v++)
                vf_store(to + at + v * LANES, vf_set(0));
            continue;
        }
        vf exponents[TOGETHER], weights[TOGETHER];
        load_exponents(logits + at, by, exponents);
        exact_weights(exponents, weights);
        for (size_t v = 0; v < TOGETHER; v++) {
            total = vsum_add(total, weights[v]);
            if (stores)
                vf_store(to + at + v * LANES, vf_trunc(weights[v]));
        }
    }
    return vsum_total(total);
}

static void weigh_view(const tkd_blocks *view, tkd_scale scale, float floor, uint64_t *running,
                       uint64_t *total_surprisal) {
    const weigher by = weigher_of(scale);
    uint64_t total = 0, surprisals = 0;
    for (size_t first = 0; first < view->blocks; first += SEGMENT_BLOCKS) {
        _Alignas(64) float spare_logits[TKD_SEGMENT], weights[TKD_SEGMENT];
        size_t blocks = tkd_min_size(SEGMENT_BLOCKS, view->blocks - first);
        const float *block_max = view->block_max + first;
        bool any = false;
        for (size_t i = 0; i < blocks; i++)
            any |= block_max[i] >= floor;
        const float *logits = any ? floats_of_run(view, first, blocks, spare_logits) : spare_logits;
        if (total_surprisal)
            total += weigh_segment(logits, block_max, blocks, floor, &by, true, weights);
        else
            total += weigh_segment(logits, block_max, blocks, floor, &by, false, weights);
        *running++ = total;
        if (total_surprisal && any)
            surprisals += surprisal_of_run(logits, weights, blocks * TKD_BLOCK, &by);
    }
    if (total_surprisal)
        *total_surprisal = surprisals;
}

#endif
