/* The one pass that every row takes. passes.h says what it does. */
#ifndef TKD_SCAN_PASS_H
#define TKD_SCAN_PASS_H

#include "passes/common.h"

/* Each combination compiles to a loop of its own. */
typedef struct {
    uint32_t dtype;
    bool masked, rough;
} scan_kind;

typedef struct {
    vf slope, intercept, lowest;
} rough_line;

INLINE rough_line rough_line_of(tkd_rough_line line) {
    return (rough_line){vf_set(line.slope), vf_set(line.intercept), vf_limit(TKD_LOWEST_ROUGH)};
}

INLINE vf rough_values(vf logits, const rough_line *line) {
    return vf_raise_bits(vf_muladd(logits, line->slope, line->intercept), line->lowest);
}

typedef struct {
    vf best;
    rough_line line;
    vhalf_nan half_nan;
    vnan nan;
    double *rough_sums;
} scan_state;

/* Vectors that are reduced as one tree. At one lane it is the whole block, which a compiler can
 * then vectorise by itself. */
#define TREE (LANES == 1 ? BLOCK_VECTORS : 4)

/* Reduces a block to one vector that holds its maximum, and adds its rough values to `sum`. */
INLINE vf reduce_block(const tkd_blocks *view, const void *from, size_t block, scan_kind kind,
                       scan_state *state, vf *sum) {
    if (kind.dtype != TKD_F32 && !kind.masked && !kind.rough && LANES > 1)
        return vf_max_of_halves(from, kind.dtype == TKD_F16, &state->half_nan);
    vf best = vf_set(0), total = vf_set(0);
    uint64_t visible = kind.masked ? view->visible[block] : 0;
    TKD_UNROLL(4)
    for (size_t first = 0; first < BLOCK_VECTORS; first += TREE) {
        vf logits[TREE], larger[TREE / 2];
        load_stored(from, kind.dtype, first, TREE, logits);
        for (size_t v = 0; kind.masked && v < TREE; v++)
            logits[v] = hidden_unless(visible, first + v, logits[v]);
        for (size_t v = 0; v < TREE / 2; v++)
            larger[v] = vf_max_noting_nan(logits[v], logits[v + TREE / 2], &state->nan);
        TKD_UNROLL(8)
        for (size_t width = TREE / 4; width; width /= 2)
            for (size_t v = 0; v < width; v++)
                larger[v] = vf_max(larger[v], larger[v + width]);
        best = first ? vf_max(larger[0], best) : larger[0];
        if (!kind.rough)
            continue;
        for (size_t v = 0; v < TREE; v++)
            logits[v] = rough_values(logits[v], &state->line);
        add_up(logits, TREE);
        total = first ? vf_add(total, logits[0]) : logits[0];
    }
    if (kind.rough)
        *sum = vf_add(*sum, total);
    return best;
}

INLINE bool any_visible(const uint64_t *visible, size_t spacing) {
    uint64_t any = 0;
    for (size_t s = 0; s < CURSORS; s++)
        for (size_t i = 0; i < LANES; i++)
            any |= visible[s * spacing + i];
    return any != 0;
}

INLINE vf reduce_whole_block(const tkd_blocks *view, size_t block, scan_kind kind,
                             scan_state *state, vf *sum) {
    size_t bytes = TKD_BLOCK * tkd_dtype_size(kind.dtype);
    const char *from = (const char *)view->logits + block * bytes;
    size_t ahead = LANES > 8 ? 48 * bytes : 4096; /* wider loads use up a lead sooner */
    for (size_t line = 0; CURSORS == 1 && line < bytes; line += 64)
        TKD_PREFETCH(tkd_past(from, ahead + line));
    return reduce_block(view, from, block, kind, state, sum);
}

/* Scans LANES blocks at each cursor. Reducing their vectors together costs a third of reducing each
 * across its own lanes. The loop over blocks stays rolled: unrolled, the compiler reorders its
 * loads, and the hardware no longer prefetches them. */
INLINE void scan_step(const tkd_blocks *view, size_t first, size_t spacing, scan_kind kind,
                      scan_state *state) {
    size_t per_sum = tkd_min_size(LANES, SEGMENT_BLOCKS);
    /* Where registers allow, blocks are paired as they come, so that fewer wait in memory. */
    size_t together = (CURSORS > 1 || LANES > 8) && !kind.rough && !kind.masked ? 2 : 1;
    vf maxima[CURSORS][LANES];
    for (size_t part = 0; part < LANES; part += per_sum) {
        vf sums[CURSORS];
        for (size_t s = 0; s < CURSORS; s++)
            sums[s] = vf_set(0);
        TKD_UNROLL(1)
        for (size_t i = part; i < part + per_sum; i += together) {
            TKD_UNROLL(4)
            for (size_t s = 0; s < CURSORS; s++) {
                size_t block = first + s * spacing + i;
                vf best = reduce_whole_block(view, block, kind, state, &sums[s]);
                if (together == 2)
                    best = vf_max_pairs(
                        best, reduce_whole_block(view, block + 1, kind, state, &sums[s]), false);
                maxima[s][i / together] = best;
            }
        }
        for (size_t s = 0; kind.rough && s < CURSORS; s++)
            state->rough_sums[(first + s * spacing + part) / SEGMENT_BLOCKS] += vf_total(sums[s]);
    }
    for (size_t s = 0; s < CURSORS; s++) {
        TKD_UNROLL(4)
        for (size_t width = LANES / together / 2; width; width /= 2)
            for (size_t i = 0; i < width; i++)
                maxima[s][i] = vf_max_pairs(maxima[s][2 * i], maxima[s][2 * i + 1], width == 1);
        vf_store(view->block_max + first + s * spacing, maxima[s][0]);
        state->best = vf_max(state->best, maxima[s][0]);
    }
}

INLINE float scan_as(const tkd_blocks *source, const tkd_rough *rough, scan_kind kind) {
    /* A copy, so that the compiler knows that the stores below leave it alone. */
    const tkd_blocks view = *source;
    scan_state state = {
        .best = vf_set(-INFINITY), .nan = vnan_none(), .half_nan = vhalf_nan_none()};
    if (kind.rough) {
        state.line = rough_line_of(rough->line);
        state.rough_sums = rough->sums;
        memset(rough->sums, 0, (view.blocks / SEGMENT_BLOCKS + 1) * sizeof *rough->sums);
    }
    size_t spacing = view.whole_blocks / LANES / CURSORS * LANES;
    for (size_t block = 0; block < spacing; block += LANES) {
        if (!kind.masked || any_visible(view.visible + block, spacing))
            scan_step(&view, block, spacing, kind, &state);
        else
            for (size_t s = 0; s < CURSORS; s++)
                vf_store(view.block_max + block + s * spacing, vf_set(-INFINITY));
    }
    size_t block = CURSORS * spacing;
    for (; block < view.blocks; block++) {
        vf sum = vf_set(0);
        vf maxima = reduce_block(&view, stored_block(&view, block), block, kind, &state, &sum);
        view.block_max[block] = vf_largest(maxima);
        state.best = vf_max(state.best, maxima);
        if (kind.rough)
            state.rough_sums[block / SEGMENT_BLOCKS] += vf_total(sum);
    }
    for (; block % TKD_BLOCK; block++)
        view.block_max[block] = -INFINITY;
    bool any_nan = vnan_any(state.nan) || vhalf_nan_any(state.half_nan, kind.dtype == TKD_F16);
    return any_nan ? NAN : vf_largest(state.best);
}

INLINE float scan_dtype(const tkd_blocks *view, const tkd_rough *rough, uint32_t dtype) {
    if (view->visible)
        return rough ? scan_as(view, rough, (scan_kind){dtype, true, true})
                     : scan_as(view, rough, (scan_kind){dtype, true, false});
    return rough ? scan_as(view, rough, (scan_kind){dtype, false, true})
                 : scan_as(view, rough, (scan_kind){dtype, false, false});
}

static float scan(const tkd_blocks *view, const tkd_rough *rough) {
    if (view->dtype == TKD_F32)
        return scan_dtype(view, rough, TKD_F32);
    return view->dtype == TKD_F16 ? scan_dtype(view, rough, TKD_F16)
                                  : scan_dtype(view, rough, TKD_BF16);
}

static void rough_each(const float *logits, size_t count, tkd_rough_line line, float *values) {
    const rough_line vectors = rough_line_of(line);
    for (size_t i = 0; i < count; i += LANES)
        vf_store(values + i, rough_values(vf_load(logits + i), &vectors));
}

#endif
