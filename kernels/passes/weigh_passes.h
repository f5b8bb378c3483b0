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

/* What a pass over a view does with each weight, besides adding it up. */
typedef enum { ONLY_SUM, ALSO_STORE, ALSO_SURPRISAL } weight_use;

typedef struct {
    vsum weight, surprisal;
} weight_sums;

INLINE void weigh_block(const float *logits, tkd_scale scale, weight_use use, weight_sums *sums,
                        float *to) {
#pragma GCC unroll 1
    for (size_t at = 0; at < TKD_BLOCK; at += GROUP) {
        vf exponents[TOGETHER], weights[TOGETHER];
        load_exponents(logits + at, scale, exponents);
        exact_weights(exponents, weights);
        for (size_t v = 0; v < TOGETHER; v++) {
            sums->weight = vsum_add(sums->weight, weights[v]);
            if (use == ALSO_STORE)
                vf_store(to + at + v * LANES, vf_trunc(weights[v]));
            if (use == ALSO_SURPRISAL)
                sums->surprisal =
                    vsum_add(sums->surprisal, vf_mul(vf_trunc(weights[v]), negated(exponents[v])));
        }
    }
}

INLINE uint64_t weigh_view_as(const tkd_blocks *view, tkd_scale scale, float floor, weight_use use,
                              uint64_t *running, float *weights) {
    uint64_t total = 0, total_surprisal = 0;
    for (size_t first = 0; first < view->blocks; first += SEGMENT_BLOCKS) {
        _Alignas(64) float spare[TKD_SEGMENT];
        size_t blocks = tkd_min_size(SEGMENT_BLOCKS, view->blocks - first);
        bool any = false;
        for (size_t i = 0; i < blocks; i++)
            any |= view->block_max[first + i] >= floor;
        const float *logits = any ? floats_of_run(view, first, blocks, spare) : spare;
        weight_sums sums = {vsum_zero(), vsum_zero()};
        for (size_t i = 0, block = first; i < blocks; i++, block++) {
            bool stores = use == ALSO_STORE && block < view->whole_blocks;
            float *to = stores ? weights + block * TKD_BLOCK : spare + i * TKD_BLOCK;
            if (view->block_max[block] >= floor)
                weigh_block(logits + i * TKD_BLOCK, scale, use, &sums, to);
            else if (stores)
                memset(to, 0, TKD_BLOCK * sizeof *to);
        }
        *running++ = total += vsum_total(sums.weight);
        total_surprisal += use == ALSO_SURPRISAL ? vsum_total(sums.surprisal) : 0;
    }
    return total_surprisal;
}

static void weigh_view(const tkd_blocks *view, tkd_scale scale, float floor, uint64_t *running,
                       float *weights, uint64_t *total_surprisal) {
    if (weights)
        weigh_view_as(view, scale, floor, ALSO_STORE, running, weights);
    else if (total_surprisal)
        *total_surprisal = weigh_view_as(view, scale, floor, ALSO_SURPRISAL, running, NULL);
    else
        weigh_view_as(view, scale, floor, ONLY_SUM, running, NULL);
}

#endif
