/* A cheap inline weight with a proven distance from the real one.
 *
 * Both start from the same d = fl(logit - max). Let t = d / T in the reals, W = 2^40 e^t, and
 * r = 2^-24, the most that one rounding changes a value, as a share of it.
 *
 *   The weight:   rounding d / T moves it by |t| r of W, SLEEF's 1 ULP by 2 r, truncation by 1.
 *   The estimate: rounding log2(e) / T, and its product with d where that is not fused, moves it by
 *                 2 |t| r. The polynomial, with its roundings, is within 7 r of 2^f. A block is
 *                 summed as a tree of at most 6 levels: 6 r. Each lane of that sum, which covers at
 *                 least 4 tokens, is truncated: 1/4 per token.
 *
 * So they differ by at most (3 |t| + 15) r W + 1.25. For |t| <= 14 the share is below 3.4e-6. Past
 * that, the excess 3 (|t| - 14) r W peaks at 0.061. Below t = -30 the weight is 0 and the clamped
 * estimate 0.103. That gives TKD_ESTIMATE_SHARE and TKD_ESTIMATE_SLACK, with room to take the share
 * of the estimate in place of W. tests/test_bounds.c checks every float exponent. */
#ifndef TKD_ESTIMATE_H
#define TKD_ESTIMATE_H

#include "passes/common.h"

typedef struct {
    vf max, lowest, to_octaves;
} estimator;

INLINE estimator estimator_of(tkd_scale scale) {
    return (estimator){vf_set(scale.max), vf_set(TKD_LOWEST_EXPONENT * scale.temperature),
                       vf_set((float)(1 / (TKD_LN2 * scale.temperature)))};
}

INLINE vf estimate_weights(estimator by, vf logits) {
    /* 2^40 * 2^f on [-1/2, 1/2], minimax in relative error, highest power first. */
    static const float polynomial[] = {0x1.5c08bep30f, 0x1.3d0c84p33f, 0x1.c6b6e6p35f,
                                       0x1.ebf916p37f, 0x1.62e428p39f, 0x1.000002p40f};
    /* Adding this rounds to a whole number, and leaves that number in the low bits. */
    vf rounder = vf_set(0x1.8p23f);
    vf depth = vf_max(vf_sub(logits, by.max), by.lowest);
    vf octaves = vf_muladd(depth, by.to_octaves, rounder);
    vf fraction = vf_muladd(depth, by.to_octaves, vf_sub(rounder, octaves));
    vf power = vf_set(polynomial[0]);
    for (size_t i = 1; i < sizeof polynomial / sizeof *polynomial; i++)
        power = vf_muladd(power, fraction, vf_set(polynomial[i]));
    return vf_shift_exponent(power, octaves);
}

INLINE vf estimate_block(const tkd_view *view, size_t block, estimator by, float ceiling) {
    vf values[BLOCK_VECTORS];
    load_block(view, block, values);
    for (size_t v = 0; v < BLOCK_VECTORS; v++)
        values[v] = vf_select(vf_gt(vf_set(ceiling), values[v]), estimate_weights(by, values[v]),
                              vf_set(0));
#pragma GCC unroll 8
    for (size_t width = BLOCK_VECTORS / 2; width; width /= 2)
        for (size_t v = 0; v < width; v++)
            values[v] = vf_add(values[v], values[v + width]);
    return vf_trunc(values[0]);
}

/* This pass is bound by arithmetic, so the memory system is free to fetch the next row. */
INLINE void prefetch_block(const tkd_view *view, const void *row, size_t block) {
    size_t bytes = TKD_BLOCK * tkd_dtype_size(view->dtype);
    if (block < view->whole_blocks)
        for (size_t line = 0; line < bytes; line += 64)
            __builtin_prefetch((const char *)row + block * bytes + line, 0, 2);
}

static void estimate(const tkd_view *shared, tkd_scale scale, float ceiling, const void *next,
                     uint64_t *running) {
    const tkd_view view = *shared;
    estimator by = estimator_of(scale);
    vsum total = vsum_zero();
    for (size_t block = 0; block < view.blocks;) {
        size_t end = tkd_min_size(block + TKD_SEGMENT / TKD_BLOCK, view.blocks);
        for (; block < end; block++) {
            prefetch_block(&view, next, block);
            total = vsum_add(total, estimate_block(&view, block, by, ceiling));
        }
        *running++ = vsum_total(total);
    }
}

static void estimate_each(const float *logits, size_t count, tkd_scale scale, float *estimates) {
    estimator by = estimator_of(scale);
    for (size_t i = 0; i < count; i += LANES)
        vf_store(estimates + i, estimate_weights(by, vf_load(logits + i)));
}

#endif
