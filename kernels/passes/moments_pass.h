/* The pass behind a view's standard deviation. passes.h says what it does. */
#ifndef TKD_MOMENTS_PASS_H
#define TKD_MOMENTS_PASS_H

#include "passes/common.h"

#define MOMENT_CHAINS 4
_Static_assert(TKD_SEGMENT / MOMENT_CHAINS <= 128, "TKD_MOMENTS_ERROR counts the additions");

static tkd_moments moments(const tkd_blocks *view, float centre) {
    tkd_moments all = {0};
    vf limit = vf_set(view->mask_limit), origin = vf_set(centre), lowest = vf_set(0);
    vcount count = vcount_zero();
    for (size_t first = 0; first < view->blocks; first += SEGMENT_BLOCKS) {
        _Alignas(64) float spare[TKD_SEGMENT];
        size_t blocks = tkd_min_size(SEGMENT_BLOCKS, view->blocks - first);
        const float *from = floats_of_run(view, first, blocks, spare);
        vf sums[MOMENT_CHAINS], squares[MOMENT_CHAINS];
        for (size_t v = 0; v < MOMENT_CHAINS; v++)
            sums[v] = squares[v] = vf_set(0);
        for (size_t at = 0; at < blocks * TKD_BLOCK; at += MOMENT_CHAINS * (size_t)LANES) {
            vf offsets[MOMENT_CHAINS];
            for (size_t v = 0; v < MOMENT_CHAINS; v++) {
                vf logits = vf_load(from + at + v * LANES);
                vm counts = vf_ge(logits, limit);
                count = vcount_add(count, counts);
                offsets[v] = vf_where(counts, vf_sub(logits, origin));
                sums[v] = vf_add(sums[v], offsets[v]);
                squares[v] = vf_muladd(offsets[v], offsets[v], squares[v]);
            }
            lowest = vf_min(lowest,
                            vf_min(vf_min(offsets[0], offsets[1]), vf_min(offsets[2], offsets[3])));
        }
        add_up(sums, MOMENT_CHAINS);
        add_up(squares, MOMENT_CHAINS);
        all.sum += vf_total(sums[0]);
        all.squares += vf_total(squares[0]);
    }
    all.count = vcount_total(count);
    all.lowest = smallest(lowest);
    return all;
}

#endif
