/* What the passes share, written over the vector primitives that the backend has included. */
#ifndef TKD_PASSES_COMMON_H
#define TKD_PASSES_COMMON_H

#include "passes/passes.h"

#define BLOCK_VECTORS ((size_t)(TKD_BLOCK / LANES))
#define SEGMENT_BLOCKS ((size_t)(TKD_SEGMENT / TKD_BLOCK))
#define GROUP ((size_t)(TOGETHER * LANES)) /* tokens whose steps are interleaved */
_Static_assert(TKD_BLOCK % GROUP == 0, "a block is a whole number of groups");
#define ALL_LANES ((1u << LANES) - 1)

/* Loads a vector of an array that has `left` values from here on, and pads the rest. */
INLINE vf load_padded(const float *from, size_t left, float padding) {
    vf loaded = vf_load(from);
    if (LANES == 1 || left >= LANES)
        return loaded;
    return vf_select(vm_of_bits((1u << left) - 1, 0), loaded, vf_set(padding));
}

INLINE vf negated(vf a) { return vf_sub(vf_set(0), a); }

INLINE float smallest(vf a) { return -vf_largest(negated(a)); }

/* Leaves the sum in values[0]. As a tree, no value goes through many additions. */
INLINE void add_up(vf *values, size_t count) {
    TKD_UNROLL(8)
    for (size_t width = count / 2; width; width /= 2)
        for (size_t v = 0; v < width; v++)
            values[v] = vf_add(values[v], values[v + width]);
}

INLINE vf in_weights(vf fraction) { return vf_mul(fraction, vf_set(TKD_BEST_WEIGHT)); }

INLINE vf load_logits(const void *logits, uint32_t dtype, size_t at) {
    if (dtype == TKD_F32)
        return vf_load((const float *)logits + at);
    const uint16_t *halves = (const uint16_t *)logits + at;
    return dtype == TKD_F16 ? vf_load_f16(halves) : vf_load_bf16(halves);
}

INLINE const void *stored_block(const tkd_blocks *view, size_t block) {
    if (block == view->whole_blocks)
        return &view->tail;
    return (const char *)view->logits + block * TKD_BLOCK * tkd_dtype_size(view->dtype);
}

/* The lanes of a block's vector v, from the block's word in a bitmap. */
INLINE vm lanes_of(uint64_t word, size_t v) {
    /* A vector loop is unrolled, and then reads each half of the word once. A scalar one is not. */
    size_t first = LANES == 1 ? 0 : v * LANES % 32;
    return vm_of_bits((uint32_t)(word >> (v * LANES - first)), first);
}

INLINE vf hidden_unless(uint64_t visible, size_t v, vf logits) {
    return vf_select(lanes_of(visible, v), logits, vf_set(-INFINITY));
}

INLINE void load_stored(const void *from, uint32_t dtype, size_t first, size_t count, vf *logits) {
    for (size_t v = 0; v < count; v++)
        logits[v] = load_logits(from, dtype, (first + v) * LANES);
}

/* `count` vectors of a block, from vector `first`, as the row's steps see them: widened, masked and
 * edited. */
INLINE void load_part(const tkd_blocks *view, size_t block, size_t first, size_t count,
                      vf *logits) {
    const void *from = stored_block(view, block);
    if (view->dtype == TKD_F32)
        load_stored(from, TKD_F32, first, count, logits);
    else if (view->dtype == TKD_F16)
        load_stored(from, TKD_F16, first, count, logits);
    else
        load_stored(from, TKD_BF16, first, count, logits);
    if (!view->visible)
        return;
    for (size_t v = 0; v < count; v++)
        logits[v] = hidden_unless(view->visible[block], first + v, logits[v]);
    uint64_t edited = view->edited ? view->edited[block] : 0;
    if (!edited)
        return;
    for (size_t v = 0; v < count; v++) {
        vf edits = vf_load(view->edits + block * TKD_BLOCK + (first + v) * LANES);
        logits[v] = vf_select(lanes_of(edited, first + v), edits, logits[v]);
    }
}

INLINE void copy_block(const tkd_blocks *view, size_t block, float to[TKD_BLOCK]) {
    TKD_UNROLL(4)
    for (size_t first = 0; first < BLOCK_VECTORS; first += TOGETHER) {
        vf logits[TOGETHER];
        load_part(view, block, first, TOGETHER, logits);
        for (size_t v = 0; v < TOGETHER; v++)
            vf_store(to + (first + v) * LANES, logits[v]);
    }
}

/* A block's floats: in the caller's row if they need no widening or masking, or else in `spare`. A
 * pass reads them from there a few vectors at a time, so that no more is in registers than fits. */
INLINE const float *floats_of(const tkd_blocks *view, size_t block, float spare[TKD_BLOCK]) {
    if (view->dtype == TKD_F32 && !view->visible)
        return stored_block(view, block);
    copy_block(view, block, spare);
    return spare;
}

/* As floats_of, for several blocks, which keeps the widening out of a pass's inner loop. */
INLINE const float *floats_of_run(const tkd_blocks *view, size_t first, size_t blocks,
                                  float *spare) {
    if (view->dtype == TKD_F32 && !view->visible && first + blocks <= view->whole_blocks)
        return stored_block(view, first);
    for (size_t i = 0; i < blocks; i++)
        copy_block(view, first + i, spare + i * TKD_BLOCK);
    return spare;
}

#endif
