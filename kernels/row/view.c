#include "row/view.h"

#include "request/finite_masks.h"
#include "row/bitmap.h"
#include "row/list.h"
#include "row/select.h"

static float layered_logit(const tkd_blocks *blocks, int32_t id) {
    if (blocks->edited && tkd_has(blocks->edited, id))
        return blocks->edits[id];
    if (blocks->visible && !tkd_has(blocks->visible, id))
        return -INFINITY;
    return tkd_masked_below(blocks->mask_limit,
                            tkd_load_logit(blocks->logits, blocks->dtype, (size_t)id));
}

float tkd_view_logit(const tkd_view *view, int32_t id) {
    float logit =
        view->is_short ? tkd_listed_logit(&view->few, id) : layered_logit(&view->blocks, id);
    return view->has_infinities ? tkd_logit_among_infinities(logit) : logit;
}

void tkd_view_copy(const tkd_view *view, float *logits) {
    const tkd_passes *passes = view->request->passes;
    const tkd_blocks *blocks = &view->blocks;
    size_t vocab = view->request->vocab;
    if (view->is_short || view->has_infinities) {
        for (size_t id = 0; id < vocab; id++)
            logits[id] = tkd_view_logit(view, (int32_t)id);
        return;
    }
    float tail[TKD_BLOCK];
    passes->widen(blocks, 0, blocks->whole_blocks, logits);
    passes->widen(blocks, blocks->whole_blocks, blocks->blocks - blocks->whole_blocks, tail);
    memcpy(logits + blocks->whole_blocks * TKD_BLOCK, tail, vocab % TKD_BLOCK * sizeof *tail);
}

size_t tkd_widen_segment(const tkd_view *view, size_t segment, float logits[TKD_SEGMENT]) {
    size_t first = segment * (TKD_SEGMENT / TKD_BLOCK);
    size_t blocks = tkd_min_size(TKD_SEGMENT / TKD_BLOCK, view->blocks.blocks - first);
    view->request->passes->widen(&view->blocks, first, blocks, logits);
    return blocks * TKD_BLOCK;
}

static void gather_few(const tkd_list *few, float floor, tkd_list *list) {
    size_t count = 0;
    for (size_t i = 0; i < few->count; i++) {
        float logit = list->logit[count] = few->logit[i];
        list->id[count] = few->id[i];
        count += logit >= floor;
    }
    list->count = count;
}

bool tkd_view_gather(const tkd_view *view, float floor, size_t enough, tkd_list *list) {
    const tkd_passes *passes = view->request->passes;
    float best = view->has_infinities ? INFINITY : view->max;
    floor = view->has_infinities ? INFINITY : floor;
    enough = view->has_infinities ? SIZE_MAX : enough;
    if (view->is_short) {
        gather_few(&view->few, floor, list);
    } else {
        float least, most = -INFINITY;
        passes->gather(&view->blocks, floor, enough, view->scratch->chosen_blocks, list);
        if (list->count)
            passes->extremes(list->logit, list->count, &least, &most);
        if (most != best)
            return false;
    }
    for (size_t i = 0; view->has_infinities && i < list->count; i++)
        list->logit[i] = 0;
    return true;
}

/* Disjoint groups of blocks each hold their maximum, so the count-th largest of those will do. */
float tkd_floor_of_best(const tkd_view *view, size_t count) {
    const tkd_passes *passes = view->request->passes;
    size_t blocks = view->blocks.blocks;
    if (count == 1)
        return view->max;
    if (view->is_short && count == view->few.count) {
        float least, most;
        passes->extremes(view->few.logit, count, &least, &most);
        return least;
    }
    if (view->is_short && count < view->few.count)
        return tkd_select(passes, view->scratch, tkd_by_rank(&view->few), count).cut.key;
    if (view->is_short || count > blocks)
        return -FLT_MAX;
    tkd_order maxima = {.values = view->blocks.block_max, .count = blocks};
    /* Fewer groups are quicker to select from; more let fewer extra tokens through. */
    size_t groups = (count * 3 / 2 / TKD_MAX_LANES + 1) * TKD_MAX_LANES;
    if (groups < blocks) {
        size_t padded = (blocks + TKD_MAX_LANES - 1) / TKD_MAX_LANES * TKD_MAX_LANES;
        passes->fold(view->blocks.block_max, padded, groups, view->scratch->group_maxima);
        maxima = (tkd_order){.values = view->scratch->group_maxima, .count = groups};
    }
    float floor = tkd_select(passes, view->scratch, maxima, count).cut.key;
    return floor < view->blocks.mask_limit ? -FLT_MAX : floor;
}

#define DENSITY_SAMPLES 32

bool tkd_view_is_sparse(const tkd_view *view) {
    size_t finite = 0;
    for (uint32_t i = 0; i < DENSITY_SAMPLES; i++)
        finite += tkd_view_logit(view, (int32_t)tkd_spread(i, view->request->vocab)) > -INFINITY;
    return finite < DENSITY_SAMPLES / 4;
}

uint64_t tkd_view_weight(const tkd_view *view, tkd_scale scale, uint64_t *surprisal) {
    uint64_t *ends = view->scratch->segment_ends;
    view->request->passes->weigh_view(&view->blocks, scale, tkd_floor_of_weight(scale, 1), ends,
                                      surprisal);
    return ends[tkd_segments(view) - 1];
}

uint64_t tkd_view_weight_with_tail(const tkd_view *view, tkd_scale scale, float *weights) {
    const tkd_passes *passes = view->request->passes;
    const tkd_blocks *blocks = &view->blocks;
    bool is_as_stored = blocks->dtype == TKD_F32 && !blocks->visible;
    uint64_t total = 0;
    for (size_t first = 0, vocab = view->request->vocab; first < vocab; first += TKD_SEGMENT) {
        _Alignas(64) float widened[TKD_SEGMENT];
        size_t count = tkd_min_size(TKD_SEGMENT, vocab - first);
        if (!is_as_stored)
            passes->widen(blocks, first / TKD_BLOCK, (count + TKD_BLOCK - 1) / TKD_BLOCK, widened);
        const float *logits = is_as_stored ? (const float *)blocks->logits + first : widened;
        total += passes->weigh_with_tail(logits, count, scale, weights + first);
        view->scratch->segment_ends[first / TKD_SEGMENT] = total;
    }
    return total;
}
