/* A cheap inline weight. error_bound.h proves how far it can be from the real one. */
#ifndef TKD_ESTIMATE_H
#define TKD_ESTIMATE_H

#include "passes/common.h"

_Static_assert(TKD_BLOCK == 1 << TKD_BLOCK_ADDITIONS, "the bound counts the additions");

typedef struct {
    vf max, lowest, to_octaves;
} estimator;

INLINE estimator estimator_of(tkd_scale scale) {
    return (estimator){vf_set(scale.max), vf_set(TKD_LOWEST_EXPONENT * scale.temperature),
                       vf_set((float)(1 / (TKD_LN2 * scale.temperature)))};
}

/* 2^40 * 2^f on [-1/2, 1/2], minimax in relative error, highest power first. */
static const float rough_polynomial[] = {0x1.e84d0cp37f, 0x1.682ae0p39f, 0x1.001d10p40f};
static const float fine_polynomial[] = {0x1.5c08bep30f, 0x1.3d0c84p33f, 0x1.c6b6e6p35f,
                                        0x1.ebf916p37f, 0x1.62e428p39f, 0x1.000002p40f};

/* Replaces logits by estimates of their weights. */
INLINE void estimate_weights(estimator by, bool fine, vf values[TOGETHER]) {
    const float *polynomial = fine ? fine_polynomial : rough_polynomial;
    size_t terms = (fine ? sizeof fine_polynomial : sizeof rough_polynomial) / sizeof(float);
    /* Adding this rounds to a whole number, and leaves that number in the low bits. */
    vf rounder = vf_set(0x1.8p23f), gap[TOGETHER], octaves[TOGETHER], fraction[TOGETHER];
    for (size_t v = 0; v < TOGETHER; v++)
        gap[v] = vf_max(vf_sub(values[v], by.max), by.lowest);
    for (size_t v = 0; v < TOGETHER; v++)
        octaves[v] = vf_muladd(gap[v], by.to_octaves, rounder);
    for (size_t v = 0; v < TOGETHER; v++)
        fraction[v] = vf_muladd(gap[v], by.to_octaves, vf_sub(rounder, octaves[v]));
    for (size_t v = 0; v < TOGETHER; v++)
        values[v] = vf_set(polynomial[0]);
    for (size_t i = 1; i < terms; i++)
        for (size_t v = 0; v < TOGETHER; v++)
            values[v] = vf_muladd(values[v], fraction[v], vf_set(polynomial[i]));
    for (size_t v = 0; v < TOGETHER; v++)
        values[v] = vf_shift_exponent(values[v], octaves[v]);
}

INLINE vf estimate_block(const tkd_blocks *view, size_t block, estimator by, bool fine,
                         float ceiling) {
    vf values[BLOCK_VECTORS];
    load_part(view, block, 0, BLOCK_VECTORS, values);
    if (view->block_max[block] >= ceiling)
        for (size_t v = 0; v < BLOCK_VECTORS; v++)
            values[v] = vf_select(vf_ge(values[v], vf_set(ceiling)), vf_set(-INFINITY), values[v]);
    for (size_t v = 0; v < BLOCK_VECTORS; v += TOGETHER)
        estimate_weights(by, fine, values + v);
#pragma GCC unroll 8
    for (size_t width = BLOCK_VECTORS / 2; width; width /= 2)
        for (size_t v = 0; v < width; v++)
            values[v] = vf_add(values[v], values[v + width]);
    return values[0];
}

INLINE void estimate_view(const tkd_blocks *view, tkd_scale scale, bool fine, float ceiling,
                          const void *next, uint64_t *running) {
    size_t bytes = TKD_BLOCK * tkd_dtype_size(view->dtype);
    estimator by = estimator_of(scale);
    uint64_t total = 0;
    for (size_t block = 0; block < view->blocks;) {
        size_t end = tkd_min_size(block + TKD_SEGMENT / TKD_BLOCK, view->blocks);
        vf sum = vf_set(0);
        for (; block < end; block++) {
            /* This pass is bound by arithmetic, so the memory system is free for the next row. */
            for (size_t line = 0; line < bytes; line += 64)
                __builtin_prefetch(tkd_past(next, block * bytes + line), 0, 2);
            sum = vf_add(sum, estimate_block(view, block, by, fine, ceiling));
        }
        /* Only logits that changed after the scan can leave this range. */
        sum = vf_min(vf_max(sum, vf_set(0)), vf_set(1.01f * TKD_BEST_WEIGHT * TKD_SEGMENT / LANES));
        *running++ = total += (uint64_t)(int64_t)vf_total(sum);
    }
}

INLINE void estimate_as(const tkd_blocks *shared, tkd_scale scale, bool fine, float ceiling,
                        const void *next, uint64_t *running) {
    const tkd_blocks view = *shared;
    /* NOLINTBEGIN(bugprone-branch-clone): each branch compiles to a loop without these tests. */
    if (view.visible)
        estimate_view(&view, scale, fine, ceiling, next, running);
    else if (view.dtype == TKD_F32)
        estimate_view(&view, scale, fine, ceiling, next, running);
    else if (view.dtype == TKD_F16)
        estimate_view(&view, scale, fine, ceiling, next, running);
    else
        estimate_view(&view, scale, fine, ceiling, next, running);
    /* NOLINTEND(bugprone-branch-clone) */
}

static void estimate(const tkd_blocks *view, tkd_scale scale, tkd_accuracy accuracy, float ceiling,
                     const void *next, uint64_t *running) {
    if (accuracy == TKD_FINE)
        estimate_as(view, scale, true, ceiling, next, running);
    else
        estimate_as(view, scale, false, ceiling, next, running);
}

static void estimate_each(const float *logits, size_t count, tkd_scale scale, tkd_accuracy accuracy,
                          float *estimates) {
    estimator by = estimator_of(scale);
    for (size_t i = 0; i < count; i += GROUP) {
        vf values[TOGETHER];
        for (size_t v = 0; v < TOGETHER; v++)
            values[v] = vf_load(logits + i + v * LANES);
        estimate_weights(by, accuracy == TKD_FINE, values);
        for (size_t v = 0; v < TOGETHER; v++)
            vf_store(estimates + i + v * LANES, values[v]);
    }
}

#endif
