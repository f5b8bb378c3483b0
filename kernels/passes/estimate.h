/* The fine estimate of a weight. error_bound.h proves how far it can be from the real one. */
#ifndef TKD_ESTIMATE_H
#define TKD_ESTIMATE_H

#include "passes/common.h"

_Static_assert(TKD_BLOCK == 1 << TKD_BLOCK_ADDITIONS, "the bound counts the additions");

/* The estimate's TOGETHER and GROUP. Its chains of steps are shorter than exp.h's, and take more
 * registers. At one lane, a long run is what lets a compiler vectorise. */
#define CHAINS ((size_t)(LANES == 1 ? 32 : 4))
#define ESTIMATED ((size_t)(CHAINS * LANES))

typedef struct {
    vf max, lowest, to_octaves;
} estimator;

INLINE estimator estimator_of(tkd_scale scale) {
    return (estimator){vf_set(scale.max), vf_set(TKD_LOWEST_EXPONENT * scale.temperature),
                       vf_set((float)(1 / (TKD_LN2 * scale.temperature)))};
}

/* 2^40 * 2^f on [-1/2, 1/2], minimax in relative error, highest power first. */
static const float fine_polynomial[] = {0x1.5c08bep30f, 0x1.3d0c84p33f, 0x1.c6b6e6p35f,
                                        0x1.ebf916p37f, 0x1.62e428p39f, 0x1.000002p40f};

/* The steps are interleaved, as in exp.h. */
INLINE void estimate_group(const float *logits, estimator by, vf values[CHAINS]) {
    /* Adding this rounds to a whole number, and leaves that number in the low bits. */
    vf rounder = vf_set(0x1.8p23f), gap[CHAINS], octaves[CHAINS], fraction[CHAINS];
    for (size_t v = 0; v < CHAINS; v++)
        gap[v] = vf_max(vf_sub(vf_load(logits + v * LANES), by.max), by.lowest);
    for (size_t v = 0; v < CHAINS; v++)
        octaves[v] = vf_muladd(gap[v], by.to_octaves, rounder);
    for (size_t v = 0; v < CHAINS; v++)
        fraction[v] = vf_muladd(gap[v], by.to_octaves, vf_sub(rounder, octaves[v]));
    for (size_t v = 0; v < CHAINS; v++)
        values[v] = vf_set(fine_polynomial[0]);
    for (size_t i = 1; i < sizeof fine_polynomial / sizeof *fine_polynomial; i++)
        for (size_t v = 0; v < CHAINS; v++)
            values[v] = vf_muladd(values[v], fraction[v], vf_set(fine_polynomial[i]));
    for (size_t v = 0; v < CHAINS; v++)
        values[v] = vf_shift_exponent(values[v], octaves[v]);
}

INLINE vf estimate_block(const float *logits, estimator by, bool has_ceiling, float ceiling) {
    vf groups[TKD_BLOCK / ESTIMATED];
    TKD_UNROLL(1)
    for (size_t at = 0; at < TKD_BLOCK; at += ESTIMATED) {
        vf values[CHAINS];
        estimate_group(logits + at, by, values);
        for (size_t v = 0; has_ceiling && v < CHAINS; v++)
            values[v] =
                vf_where(vf_gt(vf_set(ceiling), vf_load(logits + at + v * LANES)), values[v]);
        add_up(values, CHAINS);
        groups[at / ESTIMATED] = values[0];
    }
    add_up(groups, TKD_BLOCK / ESTIMATED);
    return groups[0];
}

INLINE uint64_t total_of_segment(vf sum) {
    /* Only inputs that changed after they were checked can leave this range. */
    sum = vf_min(vf_max(sum, vf_set(0)), vf_set(1.01f * TKD_BEST_WEIGHT * TKD_SEGMENT / LANES));
    return (uint64_t)(int64_t)vf_total(sum);
}

INLINE void estimate_as(const tkd_blocks *view, tkd_scale scale, bool has_ceiling, float ceiling,
                        const void *next, uint64_t *running) {
    size_t bytes = TKD_BLOCK * tkd_dtype_size(view->dtype);
    estimator by = estimator_of(scale);
    uint64_t total = 0;
    for (size_t first = 0; first < view->blocks; first += SEGMENT_BLOCKS) {
        _Alignas(64) float spare[TKD_SEGMENT];
        size_t blocks = tkd_min_size(SEGMENT_BLOCKS, view->blocks - first);
        const float *logits = floats_of_run(view, first, blocks, spare);
        vf sum = vf_set(0);
        for (size_t i = 0; i < blocks; i++) {
            /* This pass is bound by arithmetic, so the memory system is free for the next row. */
            for (size_t line = 0; line < 4; line++)
                TKD_PREFETCH_FOR_LATER(tkd_past(next, (first + i) * bytes + line * bytes / 4));
            sum = vf_add(sum, estimate_block(logits + i * TKD_BLOCK, by, has_ceiling, ceiling));
        }
        *running++ = total += total_of_segment(sum);
    }
}

static void estimate(const tkd_blocks *view, tkd_scale scale, float ceiling, const void *next,
                     uint64_t *running) {
    if (ceiling < INFINITY)
        estimate_as(view, scale, true, ceiling, next, running);
    else
        estimate_as(view, scale, false, ceiling, next, running);
}

INLINE vf excess_of_block(const float *logits, const float *probs, estimator by, vf minus_factor) {
    vf groups[TKD_BLOCK / ESTIMATED];
    TKD_UNROLL(1)
    for (size_t at = 0; at < TKD_BLOCK; at += ESTIMATED) {
        vf values[CHAINS];
        estimate_group(logits + at, by, values);
        for (size_t v = 0; v < CHAINS; v++)
            values[v] = vf_max(vf_muladd(vf_load(probs + at + v * LANES), minus_factor, values[v]),
                               vf_set(0));
        add_up(values, CHAINS);
        groups[at / ESTIMATED] = values[0];
    }
    add_up(groups, TKD_BLOCK / ESTIMATED);
    return groups[0];
}

static void estimate_excess(const tkd_blocks *view, tkd_scale scale, const float *probs,
                            size_t count, float factor, uint64_t *running) {
    estimator by = estimator_of(scale);
    uint64_t total = 0;
    for (size_t first = 0; first < view->blocks; first += SEGMENT_BLOCKS) {
        _Alignas(64) float spare[TKD_SEGMENT], padded[TKD_SEGMENT];
        size_t blocks = tkd_min_size(SEGMENT_BLOCKS, view->blocks - first);
        size_t start = tkd_min_size(first * TKD_BLOCK, count);
        const float *logits = floats_of_run(view, first, blocks, spare), *given = probs + start;
        if (count - start < TKD_SEGMENT)
            given =
                memcpy(memset(padded, 0, sizeof padded), given, (count - start) * sizeof *given);
        vf sum = vf_set(0);
        for (size_t at = 0; at < blocks * TKD_BLOCK; at += TKD_BLOCK)
            sum = vf_add(sum, excess_of_block(logits + at, given + at, by, vf_set(-factor)));
        *running++ = total += total_of_segment(sum);
    }
}

static void estimate_each(const float *logits, size_t count, tkd_scale scale, float *estimates) {
    estimator by = estimator_of(scale);
    for (size_t i = 0; i < count; i += ESTIMATED) {
        vf values[CHAINS];
        estimate_group(logits + i, by, values);
        for (size_t v = 0; v < CHAINS; v++)
            vf_store(estimates + i + v * LANES, values[v]);
    }
}

#endif
