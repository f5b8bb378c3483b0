/* From the caller's logits to a view with its masks, its edits and a maximum per block. */
#include "row/edits.h"

static void forget_list(tkd_row *row) {
    row->list = (tkd_list){row->scratch.logit, row->scratch.id, row->scratch.weight, 0};
    row->listed = row->weighed = false;
    row->total = 0;
}

void tkd_view_stored(tkd_row *row) {
    const tkd_request *request = row->request;
    tkd_view *view = &row->view;
    view->logits = request->logits;
    view->dtype = request->dtype;
    view->whole_blocks = request->vocab / TKD_BLOCK;
    view->blocks = (request->vocab + TKD_BLOCK - 1) / TKD_BLOCK;
    view->visible = view->edited = NULL;
    view->edits = tkd_edited_logits(row);
    view->block_max = row->scratch.block_max;
    for (size_t i = 0; i < TKD_BLOCK; i++) {
        if (view->dtype == TKD_F32)
            view->tail.f32[i] = -INFINITY;
        else
            view->tail.half[i] = view->dtype == TKD_F16 ? 0xfc00 : 0xff80;
    }
    size_t size = tkd_dtype_size(view->dtype);
    memcpy(&view->tail, (const char *)view->logits + view->whole_blocks * TKD_BLOCK * size,
           request->vocab % TKD_BLOCK * size);
    row->edit_count = 0;
    row->untouched = false;
    row->scale.temperature = 1;
    forget_list(row);
}

/* ---- Masks ---- */

static void hide_low(tkd_row *row) {
    if (!tkd_rule(row->params, TKD_RULE_MASK_LOW_LOGITS))
        return;
    row->passes->hide_low(&row->view, row->scratch.visible);
    row->view.visible = row->scratch.visible;
}

void tkd_view_raw(tkd_row *row) {
    tkd_view_stored(row);
    hide_low(row);
}

static uint64_t bitmask_block(const tkd_params *params, size_t block) {
    if (!params->bitmask)
        return UINT64_MAX;
    uint64_t low = 2 * block < params->bitmask_words ? params->bitmask[2 * block] : 0;
    uint64_t high = 2 * block + 1 < params->bitmask_words ? params->bitmask[2 * block + 1] : 0;
    return high << 32 | low;
}

static void fill_visible(tkd_row *row) {
    const tkd_params *params = row->params;
    uint64_t *visible = row->scratch.visible;
    size_t blocks = row->view.blocks;
    if (params->allowed.count != TKD_ALL) {
        memset(visible, 0, blocks * sizeof *visible);
        for (size_t i = 0; i < params->allowed.count; i++) {
            int32_t id = params->allowed.ids[i];
            visible[tkd_word(id)] |= tkd_bit(id) & bitmask_block(params, tkd_word(id));
        }
    } else if (params->bitmask) {
        const uint32_t *words = params->bitmask;
        size_t covered = tkd_min_size(blocks, params->bitmask_words / 2);
        for (size_t block = 0; block < covered; block++)
            visible[block] = (uint64_t)words[2 * block + 1] << 32 | words[2 * block];
        for (size_t block = covered; block < blocks; block++)
            visible[block] = bitmask_block(params, block);
    } else {
        memset(visible, 0xff, blocks * sizeof *visible);
    }
}

/* Moves each allowed edited token from `visible` to `edited`, and drops the forbidden ones. */
static void settle_edits(tkd_row *row) {
    uint64_t *visible = row->scratch.visible, *edited = row->scratch.edited;
    int32_t *ids = tkd_edited_ids(row);
    size_t allowed = 0;
    for (size_t i = 0; i < row->edit_count; i++) {
        int32_t id = ids[i];
        uint64_t shown = visible[tkd_word(id)] & tkd_bit(id);
        visible[tkd_word(id)] ^= shown;
        edited[tkd_word(id)] ^= shown ^ tkd_bit(id);
        ids[allowed] = id;
        allowed += shown != 0;
    }
    row->edit_count = allowed;
    row->view.edited = allowed ? edited : NULL;
}

void tkd_view_edited(tkd_row *row) {
    const tkd_params *params = row->params;
    tkd_view_stored(row);
    bool has_edits = tkd_has_edits(params);
    if (has_edits || params->bitmask || params->allowed.count != TKD_ALL) {
        fill_visible(row);
        row->view.visible = row->scratch.visible;
    }
    hide_low(row);
    if (has_edits) {
        memset(row->scratch.edited, 0, row->view.blocks * sizeof(uint64_t));
        tkd_apply_edits(row);
        settle_edits(row);
    }
}

/* ---- The scan ---- */

static tkd_status status_of_max(float max) {
    if (isnan(max))
        return TKD_ERR_NAN;
    return max == INFINITY ? TKD_ERR_INFINITY : max == -INFINITY ? TKD_ERR_NO_TOKEN : TKD_OK;
}

/* Brings the edited tokens into the block maxima. Returns the new maximum, as `scan` would. */
static float scan_edits(tkd_row *row, float max, bool tolerant) {
    const int32_t *ids = tkd_edited_ids(row);
    float *logits = tkd_edited_logits(row), *block_max = row->view.block_max;
    for (size_t i = 0; i < row->edit_count; i++) {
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

static tkd_status share_among_infinities(tkd_row *row) {
    tkd_list_from(row, INFINITY);
    memset(row->list.logit, 0, row->list.count * sizeof(float));
    row->scale.max = 0;
    return TKD_OK;
}

tkd_status tkd_scan(tkd_row *row, bool tolerant) {
    float max = row->passes->scan(&row->view);
    if (isnan(max) && tolerant) {
        row->passes->hide_nan(&row->view, row->scratch.visible);
        row->view.visible = row->scratch.visible;
        max = row->passes->scan(&row->view);
    }
    row->scale.max = row->raw_max = scan_edits(row, max, tolerant);
    if (row->scale.max == INFINITY && tolerant)
        return share_among_infinities(row);
    row->untouched = !row->view.visible;
    return status_of_max(row->scale.max);
}

/* ---- A short allow list goes straight to the list, and the rest of the row is never read. ---- */

static tkd_status open_allowed(tkd_row *row, bool tolerant) {
    const tkd_params *params = row->params;
    tkd_scratch *scratch = &row->scratch;
    tkd_view_stored(row);
    /* Only these tokens' bitmap words are set up. An edit to any other word meets stale bits, and
     * lands on a token that is never read. */
    float *negated_ids = scratch->band_key;
    for (size_t i = 0; i < params->allowed.count; i++) {
        int32_t id = params->allowed.ids[i];
        scratch->visible[tkd_word(id)] = bitmask_block(params, tkd_word(id));
        scratch->edited[tkd_word(id)] = 0;
        negated_ids[i] = (float)-id;
    }
    tkd_sort(row, negated_ids, scratch->id, params->allowed.count);
    tkd_apply_edits(row);

    tkd_list *list = &row->list;
    float max = -INFINITY;
    for (size_t i = 0; i < params->allowed.count; i++) {
        int32_t id = (int32_t)-negated_ids[i];
        float input = tkd_load_logit(row->view.logits, row->view.dtype, (size_t)id);
        if (!tkd_has(scratch->visible, id) || tkd_is_masked_low(params, input))
            continue;
        tkd_ban(row, id); /* so that a repeated id is listed once */
        float logit = tkd_has(scratch->edited, id) ? tkd_edited_logits(row)[id] : input;
        if (isnan(logit) && !tolerant)
            return TKD_ERR_NAN;
        list->logit[list->count] = logit;
        list->id[list->count] = id;
        list->count += logit > -INFINITY;
        max = logit > max ? logit : max;
    }
    row->listed = true;
    row->scale.max = max;
    return max == INFINITY && tolerant ? share_among_infinities(row) : status_of_max(max);
}

tkd_status tkd_open(tkd_row *row) {
    bool tolerant = tkd_rule(row->params, TKD_RULE_TOLERATE_NON_FINITE);
    if (row->params->allowed.count <= row->request->vocab / 256 + 16)
        return open_allowed(row, tolerant);
    tkd_view_edited(row);
    return tkd_scan(row, tolerant);
}

/* ---- Reading the row back ---- */

float tkd_logit_of(const tkd_row *row, int32_t id) {
    const tkd_view *view = &row->view;
    if (row->listed) {
        size_t position = tkd_position_of(&row->list, id);
        return position < row->list.count ? row->list.logit[position] : -INFINITY;
    }
    if (view->edited && tkd_has(view->edited, id))
        return view->edits[id];
    if (view->visible && !tkd_has(view->visible, id))
        return -INFINITY;
    return tkd_load_logit(view->logits, view->dtype, (size_t)id);
}

void tkd_copy_view(const tkd_row *row, float *logits) {
    const tkd_view *view = &row->view;
    float tail[TKD_BLOCK];
    row->passes->widen(view, 0, view->whole_blocks, logits);
    row->passes->widen(view, view->whole_blocks, view->blocks - view->whole_blocks, tail);
    memcpy(logits + view->whole_blocks * TKD_BLOCK, tail,
           row->request->vocab % TKD_BLOCK * sizeof *tail);
}
