#include "row/scan.h"

#include "row/layers.h"
#include "row/sort.h"

static tkd_status finish(tkd_view *view, float max, bool tolerant) {
    view->shares_infinities = max == INFINITY && tolerant;
    view->max = view->shares_infinities ? 0 : max;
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

tkd_status tkd_scan(tkd_view *view, bool tolerant) {
    const tkd_passes *passes = view->request->passes;
    float max = passes->scan(&view->blocks);
    if (isnan(max) && tolerant) {
        passes->hide_nan(&view->blocks, view->buffers->visible);
        view->blocks.visible = view->buffers->visible;
        max = passes->scan(&view->blocks);
    }
    return finish(view, scan_edits(view, max, tolerant), tolerant);
}

static bool is_masked(const tkd_request *request, int32_t id) {
    float input = tkd_load_logit(request->logits, request->dtype, (size_t)id);
    return !(tkd_bitmask_word(request->params, tkd_word(id)) & tkd_bit(id)) ||
           tkd_is_masked_low(request->params, input);
}

tkd_status tkd_scan_allowed(tkd_view *view, bool tolerant) {
    tkd_ids given = view->request->params->allowed;
    tkd_list allowed = view->scratch->allowed;
    memcpy(allowed.id, given.ids, given.count * sizeof *given.ids);
    tkd_sort(view->scratch, NULL, allowed.id, given.count);

    float max = -INFINITY;
    int32_t previous = -1;
    for (size_t i = 0; i < given.count; i++) {
        int32_t id = allowed.id[i];
        if (id == previous || is_masked(view->request, id))
            continue;
        previous = id;
        float logit = tkd_view_logit(view, id);
        if (isnan(logit) && !tolerant)
            return TKD_ERR_NAN;
        allowed.logit[allowed.count] = logit;
        allowed.id[allowed.count] = id;
        allowed.count += logit > -INFINITY;
        max = logit > max ? logit : max;
    }
    view->allowed = allowed;
    view->is_short = true;
    return finish(view, max, tolerant);
}
