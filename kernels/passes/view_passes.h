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
            unsigned lanes = low ? vm_bits(vf_gt(vf_set(view->mask_limit), logits)) ^ ALL_LANES
                                 : vm_bits(vf_ge(logits, logits));
            shown |= (uint64_t)lanes << v * LANES;
        }
        visible[block] = (view->visible ? view->visible[block] : UINT64_MAX) & shown;
    }
}

static void hide_nan(const tkd_blocks *view, uint64_t *visible) { hide_some(view, false, visible); }
static void hide_low(const tkd_blocks *view, uint64_t *visible) { hide_some(view, true, visible); }

static void widen(const tkd_blocks *view, size_t first_block, size_t blocks, float *out) {
    vf nan = vf_set(tkd_float_of_bits(TKD_NAN_BITS)), limit = vf_set(view->mask_limit);
    for (size_t i = 0; i < blocks; i++) {
        const float *from = floats_of(view, first_block + i, out + i * TKD_BLOCK);
        for (size_t at = 0; at < TKD_BLOCK; at += LANES) {
            vf logits = vf_load(from + at);
            logits = vf_select(vf_gt(limit, logits), vf_set(-INFINITY), logits);
            vf_store(out + i * TKD_BLOCK + at, vf_select(vf_ge(logits, logits), logits, nan));
        }
    }
}

/* Which of 64 values reach the floor. */
INLINE uint64_t reaching(const float *values, float floor) {
    uint64_t reach = 0;
    for (size_t half = 0; half < TKD_BLOCK; half += 32) {
        vbits bits = vbits_none();
        TKD_UNROLL(8)
        for (size_t at = 0; at < 32; at += LANES)
            bits = vbits_add(bits, vf_ge(vf_load(values + half + at), vf_set(floor)), at);
        reach |= (uint64_t)vbits_word(bits) << half;
    }
    return reach;
}

static uint64_t open_block(const tkd_blocks *view, size_t block, float floor, float *logits) {
    copy_block(view, block, logits);
    return reaching(logits, floor);
}

#define FEW 4

/* 64 values are tested before any position is stored: most often none or few reach the floor. */
static size_t choose(const float *values, size_t count, float floor, int32_t *positions) {
    size_t chosen = 0;
    for (size_t first = 0; first < count; first += TKD_BLOCK) {
        uint64_t reach = reaching(values + first, floor);
        for (size_t i = 0; i < FEW; i++) {
            positions[chosen] = (int32_t)first + tkd_lowest_bit(reach | 1ull << 63);
            chosen += reach != 0;
            reach &= reach - 1;
        }
        for (size_t at = 0; reach && at < TKD_BLOCK; at += LANES) {
            unsigned lanes = (unsigned)(reach >> at) & ALL_LANES;
            vi_pack_count(positions + chosen, (int32_t)(first + at), lanes);
            chosen += count_bits(lanes);
        }
    }
    return chosen;
}

INLINE bool at_most_two(uint64_t bits) {
    bits &= bits - 1;
    return !(bits & (bits - 1));
}

/* Keeps a NaN out of the list: the logits are read again here, and another thread may just have
 * written to them. */
INLINE vf admitted(vf logits, float floor) { return vf_max(logits, vf_set(floor)); }

/* A block of a top-k has one or two tokens to give, a block of a whole row all, and a block of a
 * long list some. Each case has its own branch. */
INLINE void append(tkd_list *list, const float *logits, float floor, uint64_t reach,
                   int32_t first_id) {
    if (at_most_two(reach)) {
        int ends[] = {tkd_lowest_bit(reach), tkd_highest_bit(reach)};
        for (size_t i = 0; i < 2; i++) {
            vf_store(list->logit + list->count, admitted(vf_set(logits[ends[i]]), floor));
            list->id[list->count] = first_id + ends[i];
            list->count += i || ends[0] != ends[1];
        }
    } else if (reach == UINT64_MAX) {
        for (size_t at = 0; at < TKD_BLOCK; at += LANES, list->count += LANES) {
            vf_store(list->logit + list->count, admitted(vf_load(logits + at), floor));
            vi_store(list->id + list->count, vi_count_from(first_id + (int32_t)at));
        }
    } else {
        for (size_t at = 0; at < TKD_BLOCK; at += LANES) {
            unsigned lanes = (unsigned)(reach >> at) & ALL_LANES;
            vf_pack(list->logit + list->count, admitted(vf_load(logits + at), floor), lanes);
            vi_pack_count(list->id + list->count, first_id + (int32_t)at, lanes);
            list->count += count_bits(lanes);
        }
    }
}

#define GATHER_AHEAD 8 /* blocks */

static void gather(const tkd_blocks *source, float floor, size_t enough, int32_t *blocks,
                   tkd_list *list) {
    const tkd_blocks view = *source;
    floor = floor < view.mask_limit ? view.mask_limit : floor;
    tkd_list so_far = {list->logit, list->id, NULL, 0};
    size_t chosen = choose(view.block_max, view.blocks, floor, blocks);
    size_t bytes = TKD_BLOCK * tkd_dtype_size(view.dtype);
    float above = nextafterf(floor, INFINITY);
    for (size_t i = 0, fetched = 0; i < chosen; i++) {
        size_t block = (size_t)blocks[i];
        float wanted = so_far.count < enough ? floor : above;
        if (view.block_max[block] < wanted)
            continue;
        for (fetched = tkd_max_size(fetched, i); fetched < tkd_min_size(i + GATHER_AHEAD, chosen);
             fetched++)
            for (size_t line = 0; line < 4; line++)
                TKD_PREFETCH(
                    tkd_past(view.logits, (size_t)blocks[fetched] * bytes + line * bytes / 4));
        _Alignas(64) float spare[TKD_BLOCK];
        const float *logits = floats_of(&view, block, spare);
        uint64_t reach = reaching(logits, wanted);
        if (reach) /* always, unless the logits have changed */
            append(&so_far, logits, floor, reach, (int32_t)(block * TKD_BLOCK));
    }
    list->count = so_far.count;
}

#endif
