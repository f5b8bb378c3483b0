#include "row/scan.h"

#include "row/layers.h"
#include "row/sort.h"

static tkd_status finish(tkd_view *view, float max, bool tolerant) {
    view->has_infinities = max == INFINITY && tolerant;
    view->max = view->has_infinities ? 0 : max;
    if (isnan(view->max))
        return TKD_ERR_NAN;
    if (view->max == INFINITY)
        return TKD_ERR_INFINITY;
    return view->max == -INFINITY ? TKD_ERR_NO_TOKEN : TKD_OK;
}

/* Brings the edited tokens into the block maxima. Returns the new maximum, or NaN. */
static float scan_edits(const tkd_view *view, float max, bool tolerant) {
    const int32_t *ids = view->scratch->edited_ids;
    float *logits = view->scratch->edited_logits, *block_max = view->blocks.block_max;
    for (size_t i = 0; i < view->edit_count; i++) {
        float logit = logits[ids[i]];
        if (isnan(logit) && !tolerant)
            return NAN;
        if (isnan(logit))
            logit = logits[ids[i]] = -INFINITY;
        float *best = &block_max[tkd_word(ids[i])];
        *best = logit > *best ? logit : *best;
        max = logit > max ? logit : max;
    }
    return max;
}

static float scan_all(tkd_view *view, bool tolerant, const tkd_rough *rough) {
    const tkd_passes *passes = view->request->passes;
    float max = passes->scan(&view->blocks, rough);
    if (isnan(max) && tolerant) {
        passes->hide_nan(&view->blocks, view->buffers->visible);
        view->blocks.visible = view->buffers->visible;
        max = passes->scan(&view->blocks, rough);
    }
    return scan_edits(view, max, tolerant);
}

static void add_rough_edits(const tkd_view *view) {
    const int32_t *ids = view->scratch->edited_ids;
    for (size_t first = 0; first < view->edit_count; first += TKD_CHUNK) {
        _Alignas(64) float values[TKD_CHUNK] = {0};
        size_t count = tkd_min_size(TKD_CHUNK, view->edit_count - first);
        for (size_t i = 0; i < count; i++)
            values[i] = view->scratch->edited_logits[ids[first + i]];
        view->request->passes->rough_each(values, count, view->rough.line, values);
        for (size_t i = 0; i < count; i++)
            view->rough.sums[(uint32_t)ids[first + i] / TKD_SEGMENT] += values[i];
    }
}

/* An anchor for the rough values (passes/rough.h): the best logit of the first block that has a
 * finite one, if that block comes soon; or else -inf. */
static float first_anchor(const tkd_view *view) {
    const tkd_blocks *blocks = &view->blocks;
    float anchor = -INFINITY, least;
    for (size_t block = 0, tries = 8; block < blocks->blocks && tries && anchor == -INFINITY;
         block++) {
        if (blocks->visible && !blocks->visible[block])
            continue;
        _Alignas(64) float logits[TKD_BLOCK];
        view->request->passes->widen(blocks, block, 1, logits);
        view->request->passes->extremes(logits, TKD_BLOCK, &least, &anchor);
        tries--;
    }
    return anchor;
}

/* Where the first anchor proves too low, the row is read again with its maximum as the anchor. */
static float scan_roughly(tkd_view *view, bool tolerant, float temperature) {
    tkd_rough *rough = &view->rough;
    float anchor = first_anchor(view);
    *rough = (tkd_rough){tkd_rough_line_of(anchor, temperature), view->scratch->rough_sums};
    bool has_sums = tkd_rough_line_serves(rough->line, anchor);
    float max = scan_all(view, tolerant, has_sums ? rough : NULL);
    if (!has_sums || !tkd_rough_line_serves(rough->line, max)) {
        rough->line = tkd_rough_line_of(max, temperature);
        if (!tkd_rough_line_serves(rough->line, max))
            return max;
        max = scan_all(view, tolerant, rough);
    }
    add_rough_edits(view);
    view->rough_temperature = tkd_rough_line_serves(rough->line, max) ? temperature : 0;
    return max;
}

static float scan_once(tkd_view *view, bool tolerant, float rough_temperature) {
    return tkd_can_estimate(rough_temperature) ? scan_roughly(view, tolerant, rough_temperature)
                                               : scan_all(view, tolerant, NULL);
}

/* A token this many temperatures below the best has no weight and no probability, and no Gumbel
 * noise lets it win. */
#define OUT_OF_REACH 128

static bool masks_are_in_reach(const tkd_view *view, float max) {
    const tkd_params *params = view->request->params;
    double hottest = fmax((double)params->temperature + params->dynatemp_range, 1);
    return view->blocks.mask_limit > -FLT_MAX && max > -INFINITY &&
           max - OUT_OF_REACH * hottest <= view->blocks.mask_limit;
}

tkd_status tkd_scan(tkd_view *view, bool tolerant, float rough_temperature) {
    float max = scan_once(view, tolerant, rough_temperature);
    if (masks_are_in_reach(view, max)) {
        tkd_hide_finite_masks(view);
        max = scan_once(view, tolerant, rough_temperature);
    }
    return finish(view, max, tolerant);
}

static bool is_masked(const tkd_request *request, int32_t id) {
    return !(tkd_bitmask_word(request, tkd_word(id)) & tkd_bit(id));
}

tkd_status tkd_scan_few(tkd_view *view, tkd_ids ids, bool tolerant) {
    tkd_list few = view->scratch->few;
    float max = -INFINITY;
    for (size_t i = 0; i < ids.count; i++) {
        float logit = tkd_view_logit(view, ids.ids[i]);
        if (isnan(logit) && !tolerant)
            return TKD_ERR_NAN;
        few.logit[few.count] = logit;
        few.id[few.count] = ids.ids[i];
        few.count += logit > -INFINITY;
        max = logit > max ? logit : max;
    }
    view->few = few;
    view->is_short = true;
    return finish(view, max, tolerant);
}

void tkd_view_of_list(tkd_view *view, const tkd_request *request, const tkd_scratch *scratch,
                      tkd_list list) {
    *view = (tkd_view){.request = request,
                       .scratch = scratch,
                       .blocks.blocks = (request->vocab + TKD_BLOCK - 1) / TKD_BLOCK,
                       .is_short = true,
                       .few = list};
    float least;
    request->passes->extremes(list.logit, list.count, &least, &view->max);
}

tkd_status tkd_scan_allowed(tkd_view *view, bool tolerant) {
    const tkd_request *request = view->request;
    tkd_ids given = request->params->allowed;
    int32_t *ids = view->scratch->few.id, previous = -1;
    memcpy(ids, given.ids, given.count * sizeof *ids);
    tkd_sort(view->scratch, NULL, ids, given.count);
    size_t count = 0;
    for (size_t i = 0; i < given.count; i++) {
        int32_t id = ids[count] = tkd_local_id(request->first_id, ids[i]);
        count += id != previous && tkd_is_token(id, request->vocab) && !is_masked(request, id);
        previous = id;
    }
    return tkd_scan_few(view, (tkd_ids){ids, count}, tolerant);
}
