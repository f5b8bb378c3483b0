/* What the passes share, written over the vector primitives. */
#ifndef TKD_PASSES_COMMON_H
#define TKD_PASSES_COMMON_H

#include "passes/passes.h"

#include TKD_PRIMITIVES

/* For functions whose constant arguments and arrays of vectors must reach the caller's loop. */
#define INLINE static inline __attribute__((always_inline))

#define BLOCK_VECTORS ((size_t)(TKD_BLOCK / LANES))
#define ALL_LANES ((1u << LANES) - 1)

/* Loads a vector of an array that has `left` values from here on, and pads the rest. */
INLINE vf load_padded(const float *from, size_t left, float padding) {
    vf loaded = vf_load(from);
    if (LANES == 1 || left >= LANES)
        return loaded;
    return vf_select(vm_of_bits((1u << left) - 1), loaded, vf_set(padding));
}

INLINE vf negated(vf a) { return vf_sub(vf_set(0), a); }

INLINE float smallest(vf a) { return -vf_largest(negated(a)); }

/* As tkd_clamped_exponent. Only a logit that changed after the scan could give one above 0. */
INLINE vf exponents(tkd_scale scale, vf logits) {
    vf exponent = vf_div(vf_sub(logits, vf_set(scale.max)), vf_set(scale.temperature));
    return vf_min(vf_max(exponent, vf_set(TKD_LOWEST_EXPONENT)), vf_set(0));
}

/* Each exp is a call that takes every register, and calls with nothing between them overlap best.
 * So the passes take this step on its own, over a run that stays in L1. */
INLINE void exp_in_place(float *values, size_t count) {
    for (size_t i = 0; i < count; i += LANES)
        vf_store(values + i, vf_exp(vf_load(values + i)));
}

INLINE vf to_fixed_point(vf a) { return vf_trunc(vf_mul(a, vf_set(TKD_BEST_WEIGHT))); }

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

INLINE void load_stored(const void *from, uint32_t dtype, vf *logits) {
    for (size_t v = 0; v < BLOCK_VECTORS; v++)
        logits[v] = load_logits(from, dtype, v * LANES);
}

INLINE void hide(uint64_t visible, vf *logits) {
    for (size_t v = 0; v < BLOCK_VECTORS; v++) {
        vm shown = vm_of_bits((unsigned)(visible >> v * LANES));
        logits[v] = vf_select(shown, logits[v], vf_set(-INFINITY));
    }
}

/* A block as the row's steps see it: widened, masked and edited. */
INLINE void load_block(const tkd_blocks *view, size_t block, vf *logits) {
    const void *from = stored_block(view, block);
    if (view->dtype == TKD_F32)
        load_stored(from, TKD_F32, logits);
    else if (view->dtype == TKD_F16)
        load_stored(from, TKD_F16, logits);
    else
        load_stored(from, TKD_BF16, logits);
    if (!view->visible)
        return;
    hide(view->visible[block], logits);
    uint64_t edited = view->edited ? view->edited[block] : 0;
    if (!edited)
        return;
    for (size_t v = 0; v < BLOCK_VECTORS; v++) {
        vf edits = vf_load(view->edits + block * TKD_BLOCK + v * LANES);
        logits[v] = vf_select(vm_of_bits((unsigned)(edited >> v * LANES)), edits, logits[v]);
    }
}

#endif
