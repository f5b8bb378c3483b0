/* The exact passes over a whole row. passes.h says what each does. */
#ifndef TKD_VIEW_PASSES_H
#define TKD_VIEW_PASSES_H

#include "passes/common.h"

/* Reduces a block to one vector that holds its maximum, and notes any NaN. */
INLINE vf reduce_block(const tkd_view *view, uint32_t dtype, bool masked, size_t block, vm *nan) {
    vf logits[BLOCK_VECTORS];
    load_stored(view, dtype, block, logits);
    if (masked)
        hide(view->visible[block], logits);
    for (size_t v = 0; v < BLOCK_VECTORS / 2; v++)
        *nan = vm_or(*nan, vf_either_nan(logits[v], logits[v + BLOCK_VECTORS / 2]));
#pragma GCC unroll 8
    for (size_t width = BLOCK_VECTORS / 2; width; width /= 2)
        for (size_t v = 0; v < width; v++)
            logits[v] = vf_max(logits[v], logits[v + width]);
    return logits[0];
}

/* The maxima of LANES blocks, one per lane. Reducing them together costs a third of reducing each
 * across its own lanes. */
INLINE vf reduce_blocks(const tkd_view *view, uint32_t dtype, bool masked, size_t first, vm *nan) {
    vf maxima[LANES];
#pragma GCC unroll 16
    for (size_t i = 0; i < LANES; i++)
        maxima[i] = reduce_block(view, dtype, masked, first + i, nan);
#pragma GCC unroll 4
    for (size_t width = LANES / 2; width; width /= 2)
        for (size_t i = 0; i < width; i++)
            maxima[i] = vf_max_pairs(maxima[2 * i], maxima[2 * i + 1]);
    return maxima[0];
}

INLINE bool any_visible(const uint64_t *visible) {
    uint64_t any = 0;
    for (size_t i = 0; i < LANES; i++)
        any |= visible[i];
    return any != 0;
}

INLINE float scan_as(const tkd_view *shared, uint32_t dtype, bool masked) {
    /* A copy, so that the compiler knows that the stores below leave it alone. */
    const tkd_view view = *shared;
    vf best = vf_set(-INFINITY);
    vm nan = vm_of_bits(0);
    size_t block = 0;
    for (; block + LANES <= view.whole_blocks; block += LANES) {
        vf maxima = vf_set(-INFINITY);
        if (!masked || any_visible(view.visible + block))
            maxima = reduce_blocks(&view, dtype, masked, block, &nan);
        vf_store(view.block_max + block, maxima);
        best = vf_max(best, maxima);
    }
    for (; block < view.blocks; block++) {
        vf maxima = reduce_block(&view, dtype, masked, block, &nan);
        view.block_max[block] = vf_largest(maxima);
        best = vf_max(best, maxima);
    }
    for (; block % TKD_MAX_LANES; block++)
        view.block_max[block] = -INFINITY;
    return vm_bits(nan) ? NAN : vf_largest(best);
}

static float scan(const tkd_view *view) {
    if (view->dtype == TKD_F32)
        return view->visible ? scan_as(view, TKD_F32, true) : scan_as(view, TKD_F32, false);
    if (view->dtype == TKD_F16)
        return view->visible ? scan_as(view, TKD_F16, true) : scan_as(view, TKD_F16, false);
    return view->visible ? scan_as(view, TKD_BF16, true) : scan_as(view, TKD_BF16, false);
}

static void hide_nan(const tkd_view *view, uint64_t *visible) {
    for (size_t block = 0; block < view->blocks; block++) {
        vf logits[BLOCK_VECTORS];
        load_block(view, block, logits);
        uint64_t nan = 0;
        for (size_t v = 0; v < BLOCK_VECTORS; v++)
            nan |= (uint64_t)vm_bits(vf_either_nan(logits[v], logits[v])) << v * LANES;
        visible[block] = (view->visible ? view->visible[block] : UINT64_MAX) & ~nan;
    }
}

static void widen(const tkd_view *view, size_t first_block, size_t blocks, float *out) {
    for (size_t i = 0; i < blocks; i++) {
        vf logits[BLOCK_VECTORS];
        load_block(view, first_block + i, logits);
        for (size_t v = 0; v < BLOCK_VECTORS; v++)
            vf_store(out + i * TKD_BLOCK + v * LANES, logits[v]);
    }
}

/* No branch here depends on a logit: mispredictions would cost more than the stores. */
static void gather(const tkd_view *shared, float floor, int32_t *blocks, tkd_list *list) {
    const tkd_view view = *shared;
    size_t chosen = 0;
    for (size_t block = 0; block < view.blocks; block += LANES) {
        unsigned reach = vm_bits(vf_ge(vf_load(view.block_max + block), vf_set(floor)));
        vi_pack(blocks + chosen, vi_count_from((int32_t)block), reach);
        chosen += count_bits(reach);
    }
    float *listed_logits = list->logit;
    int32_t *listed_ids = list->id;
    size_t count = 0;
    for (size_t i = 0; i < chosen; i++) {
        size_t block = (size_t)blocks[i];
        vf logits[BLOCK_VECTORS];
        load_block(&view, block, logits);
        for (size_t v = 0; v < BLOCK_VECTORS; v++) {
            unsigned reach = vm_bits(vf_ge(logits[v], vf_set(floor)));
            vi ids = vi_count_from((int32_t)(block * TKD_BLOCK + v * LANES));
            vf_pack(listed_logits + count, logits[v], reach);
            vi_pack(listed_ids + count, ids, reach);
            count += count_bits(reach);
        }
    }
    list->count = count;
}

static uint64_t total_weight(const tkd_view *view, size_t first_block, size_t blocks,
                             tkd_scale scale, float floor) {
    vsum total = vsum_zero();
    for (size_t block = first_block; block < first_block + blocks; block++) {
        if (view->block_max[block] < floor)
            continue;
        vf values[BLOCK_VECTORS];
        load_block(view, block, values);
        for (size_t v = 0; v < BLOCK_VECTORS; v++)
            values[v] = exponents(scale, values[v]);
        for (size_t v = 0; v < BLOCK_VECTORS; v++)
            values[v] = vf_exp(values[v]);
        for (size_t v = 0; v < BLOCK_VECTORS; v++)
            total = vsum_add(total, to_fixed_point(values[v]));
    }
    return vsum_total(total);
}

#endif
