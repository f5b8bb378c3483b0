/* The exact passes over a whole row. passes.h says what each does. */
#ifndef TKD_VIEW_PASSES_H
#define TKD_VIEW_PASSES_H

#include "passes/common.h"

#define PREFETCH_AHEAD 4096 /* bytes */

/* Reduces a block to one vector that holds its maximum, and notes any NaN. */
INLINE vf reduce_block(const tkd_blocks *view, const void *from, uint32_t dtype, bool masked,
                       size_t block, vnan *nan) {
    vf logits[BLOCK_VECTORS];
    load_stored(from, dtype, 0, BLOCK_VECTORS, logits);
    for (size_t v = 0; masked && v < BLOCK_VECTORS; v++)
        logits[v] = hidden_unless(view->visible[block], v, logits[v]);
    for (size_t v = 0; v < BLOCK_VECTORS / 2; v++)
        logits[v] = vf_max_noting_nan(logits[v], logits[v + BLOCK_VECTORS / 2], nan);
#pragma GCC unroll 8
    for (size_t width = BLOCK_VECTORS / 4; width; width /= 2)
        for (size_t v = 0; v < width; v++)
            logits[v] = vf_max(logits[v], logits[v + width]);
    return logits[0];
}

/* The maxima of LANES blocks, one per lane. Reducing them together costs a third of reducing each
 * across its own lanes. The first loop stays rolled: unrolled, the compiler reorders its loads, and
 * the hardware no longer prefetches them. */
INLINE vf reduce_blocks(const tkd_blocks *view, uint32_t dtype, bool masked, size_t first,
                        vnan *nan) {
    vf maxima[LANES];
    size_t bytes = TKD_BLOCK * tkd_dtype_size(dtype);
#pragma GCC unroll 1
    for (size_t i = 0; i < LANES; i++) {
        const char *from = (const char *)view->logits + (first + i) * bytes;
        for (size_t line = 0; line < bytes; line += 64)
            __builtin_prefetch(tkd_past(from, PREFETCH_AHEAD + line));
        maxima[i] = reduce_block(view, from, dtype, masked, first + i, nan);
    }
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

INLINE float scan_as(const tkd_blocks *shared, uint32_t dtype, bool masked) {
    /* A copy, so that the compiler knows that the stores below leave it alone. */
    const tkd_blocks view = *shared;
    vf best = vf_set(-INFINITY);
    vnan nan = vnan_none();
    size_t block = 0;
    for (; block + LANES <= view.whole_blocks; block += LANES) {
        vf maxima = vf_set(-INFINITY);
        if (!masked || any_visible(view.visible + block))
            maxima = reduce_blocks(&view, dtype, masked, block, &nan);
        vf_store(view.block_max + block, maxima);
        best = vf_max(best, maxima);
    }
    for (; block < view.blocks; block++) {
        vf maxima = reduce_block(&view, stored_block(&view, block), dtype, masked, block, &nan);
        view.block_max[block] = vf_largest(maxima);
        best = vf_max(best, maxima);
    }
    for (; block % TKD_MAX_LANES; block++)
        view.block_max[block] = -INFINITY;
    return vnan_any(nan) ? NAN : vf_largest(best);
}

static float scan(const tkd_blocks *view) {
    if (view->dtype == TKD_F32)
        return view->visible ? scan_as(view, TKD_F32, true) : scan_as(view, TKD_F32, false);
    if (view->dtype == TKD_F16)
        return view->visible ? scan_as(view, TKD_F16, true) : scan_as(view, TKD_F16, false);
    return view->visible ? scan_as(view, TKD_BF16, true) : scan_as(view, TKD_BF16, false);
}

INLINE void hide_some(const tkd_blocks *view, bool low, uint64_t *visible) {
    for (size_t block = 0; block < view->blocks; block++) {
        _Alignas(64) float spare[TKD_BLOCK];
        const float *from = floats_of(view, block, spare);
        uint64_t shown = 0;
        for (size_t v = 0; v < BLOCK_VECTORS; v++) {
            vf logits = vf_load(from + v * LANES);
            unsigned lanes = low ? vm_bits(vf_gt(vf_set(TKD_LOW_LOGIT), logits)) ^ ALL_LANES
                                 : vm_bits(vf_ge(logits, logits));
            shown |= (uint64_t)lanes << v * LANES;
        }
        visible[block] = (view->visible ? view->visible[block] : UINT64_MAX) & shown;
    }
}

static void hide_nan(const tkd_blocks *view, uint64_t *visible) { hide_some(view, false, visible); }
static void hide_low(const tkd_blocks *view, uint64_t *visible) { hide_some(view, true, visible); }

static void widen(const tkd_blocks *view, size_t first_block, size_t blocks, float *out) {
    vf nan = vf_set(tkd_float_of_bits(TKD_NAN_BITS));
    for (size_t i = 0; i < blocks; i++) {
        const float *from = floats_of(view, first_block + i, out + i * TKD_BLOCK);
        for (size_t at = 0; at < TKD_BLOCK; at += LANES) {
            vf logits = vf_load(from + at);
            vf_store(out + i * TKD_BLOCK + at, vf_select(vf_ge(logits, logits), logits, nan));
        }
    }
}

/* The maxima of 64 blocks are tested before any is stored: most often none reaches the floor. */
INLINE size_t choose_blocks(const tkd_blocks *view, float floor, int32_t *blocks) {
    size_t chosen = 0;
    for (size_t first = 0; first < view->blocks; first += TKD_BLOCK) {
        size_t end = tkd_min_size(first + TKD_BLOCK, view->blocks);
        uint64_t reach = 0;
        for (size_t block = first; block < end; block += LANES) {
            vm reached = vf_ge(vf_load(view->block_max + block), vf_set(floor));
            reach |= (uint64_t)vm_bits(reached) << (block - first);
        }
        for (size_t block = first; reach && block < end; block += LANES) {
            unsigned lanes = (unsigned)(reach >> (block - first)) & ALL_LANES;
            vi_pack(blocks + chosen, vi_count_from((int32_t)block), lanes);
            chosen += count_bits(lanes);
        }
    }
    return chosen;
}

static float gather(const tkd_blocks *shared, float floor, int32_t *blocks, tkd_list *list) {
    const tkd_blocks view = *shared;
    float *listed_logits = list->logit;
    int32_t *listed_ids = list->id;
    size_t chosen = choose_blocks(&view, floor, blocks), count = 0;
    vf best = vf_set(-INFINITY);
    for (size_t i = 0; i < chosen; i++) {
        int32_t first_id = blocks[i] * TKD_BLOCK;
        vf logits[BLOCK_VECTORS];
        unsigned reach[BLOCK_VECTORS];
        uint64_t all = 0;
        load_part(&view, (size_t)blocks[i], 0, BLOCK_VECTORS, logits);
        for (size_t v = 0; v < BLOCK_VECTORS; v++) {
            reach[v] = vm_bits(vf_ge(logits[v], vf_set(floor)));
            all |= (uint64_t)reach[v] << v * LANES;
        }
        if (all && !(all & (all - 1))) { /* only the block's maximum, as is usual for top-k */
            listed_logits[count] = view.block_max[blocks[i]];
            best = vf_max(vf_set(listed_logits[count]), best);
            listed_ids[count++] = first_id + __builtin_ctzll(all);
            continue;
        }
        for (size_t v = 0; v < BLOCK_VECTORS; v++) {
            best = vf_max(logits[v], best);
            vf_pack(listed_logits + count, logits[v], reach[v]);
            vi_pack(listed_ids + count, vi_count_from(first_id + (int32_t)(v * LANES)), reach[v]);
            count += count_bits(reach[v]);
        }
    }
    list->count = count;
    return vf_largest(best);
}

#endif
