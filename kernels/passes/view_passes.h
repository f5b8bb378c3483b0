/* The passes that hide, copy and list a view's tokens. passes.h says what each does. */
#ifndef TKD_VIEW_PASSES_H
#define TKD_VIEW_PASSES_H

#include "passes/common.h"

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
