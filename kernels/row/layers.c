#include "row/layers.h"

#define F16_MINUS_INFINITY 0xfc00
#define BF16_MINUS_INFINITY 0xff80

static void copy_tail(tkd_blocks *blocks, size_t vocab) {
    for (size_t i = 0; i < TKD_BLOCK; i++) {
        if (blocks->dtype == TKD_F32)
            blocks->tail.f32[i] = -INFINITY;
        else
            blocks->tail.half[i] =
                blocks->dtype == TKD_F16 ? F16_MINUS_INFINITY : BF16_MINUS_INFINITY;
    }
    size_t size = tkd_dtype_size(blocks->dtype);
    memcpy(&blocks->tail, (const char *)blocks->logits + blocks->whole_blocks * TKD_BLOCK * size,
           vocab % TKD_BLOCK * size);
}

void tkd_start_view(tkd_view *view, const tkd_request *request, const tkd_scratch *scratch,
                    const tkd_view_buffers *buffers) {
    view->request = request;
    view->scratch = scratch;
    view->buffers = buffers;
    view->edit_count = 0;
    view->rough_temperature = 0;
    view->is_short = view->has_infinities = false;

    tkd_blocks *blocks = &view->blocks;
    blocks->logits = request->logits;
    blocks->dtype = request->dtype;
    blocks->whole_blocks = request->vocab / TKD_BLOCK;
    blocks->blocks = (request->vocab + TKD_BLOCK - 1) / TKD_BLOCK;
    blocks->visible = blocks->edited = NULL;
    blocks->edits = scratch->edited_logits;
    blocks->mask_limit = request->mask_limit;
    blocks->block_max = buffers->block_max;
    copy_tail(blocks, request->vocab);
}

static uint64_t mask_word_at(const tkd_params *params, size_t at) {
    return at < params->bitmask_words ? params->bitmask[at] : 0;
}

uint64_t tkd_bitmask_word(const tkd_request *request, size_t block) {
    const tkd_params *params = request->params;
    if (!params->bitmask)
        return UINT64_MAX;
    size_t at = request->first_id / 32 + 2 * block, shift = request->first_id % 32;
    uint64_t word = mask_word_at(params, at + 1) << 32 | mask_word_at(params, at);
    return shift ? word >> shift | mask_word_at(params, at + 2) << (64 - shift) : word;
}

static void apply_bitmask(const tkd_request *request, size_t blocks, uint64_t *visible) {
    const tkd_params *params = request->params;
    size_t skipped = tkd_min_size(request->first_id / 32, params->bitmask_words);
    size_t in_place =
        request->first_id % 32 ? 0 : tkd_min_size(blocks, (params->bitmask_words - skipped) / 2);
    const uint32_t *words = params->bitmask + skipped;
    for (size_t block = 0; block < in_place; block++)
        visible[block] = (uint64_t)words[2 * block + 1] << 32 | words[2 * block];
    for (size_t block = in_place; block < blocks; block++)
        visible[block] = tkd_bitmask_word(request, block);
}

void tkd_apply_masks(tkd_view *view) {
    const tkd_request *request = view->request;
    const tkd_params *params = request->params;
    uint64_t *visible = view->buffers->visible;
    size_t blocks = view->blocks.blocks;
    if (params->allowed.count != TKD_ALL) {
        memset(visible, 0, blocks * sizeof *visible);
        for (size_t i = 0; i < params->allowed.count; i++) {
            int32_t id = tkd_local_id(request->first_id, params->allowed.ids[i]);
            if (tkd_is_token(id, request->vocab))
                visible[tkd_word(id)] |= tkd_bit(id) & tkd_bitmask_word(request, tkd_word(id));
        }
    } else if (params->bitmask) {
        apply_bitmask(request, blocks, visible);
    } else {
        memset(visible, 0xff, blocks * sizeof *visible);
    }
    view->blocks.visible = visible;
}

void tkd_show_only(tkd_view *view, tkd_ids shown) {
    uint64_t *visible = view->buffers->visible;
    memset(visible, 0, view->blocks.blocks * sizeof *visible);
    for (size_t i = 0; i < shown.count; i++)
        tkd_set(visible, shown.ids[i]);
    view->blocks.visible = visible;
}

bool tkd_is_low_throughout(const tkd_request *request) {
    const tkd_passes *passes = request->passes;
    return tkd_may_be_shifted(request->params) &&
           !passes->any_reaches(request->logits, request->dtype, request->vocab,
                                TKD_UNSHIFTED_LOGIT) &&
           passes->any_reaches(request->logits, request->dtype, request->vocab, TKD_SHIFTED_LIMIT);
}

void tkd_hide_finite_masks(tkd_view *view) {
    view->request->passes->hide_low(&view->blocks, view->buffers->visible);
    view->blocks.visible = view->buffers->visible;
    view->blocks.mask_limit = -FLT_MAX;
}

bool tkd_has_low_edit(const tkd_view *view) {
    const int32_t *ids = view->scratch->edited_ids;
    const float *logits = view->scratch->edited_logits, limit = view->blocks.mask_limit;
    bool found = false;
    for (size_t i = 0; i < view->edit_count; i++)
        found |= (logits[ids[i]] < limit) & (logits[ids[i]] > -INFINITY);
    return found;
}

tkd_edits tkd_start_edits(const tkd_view *view, bool is_sparse) {
    const tkd_scratch *scratch = view->scratch;
    memset(scratch->edited, 0, view->blocks.blocks * sizeof *scratch->edited);
    return (tkd_edits){.request = view->request,
                       .params = view->request->params,
                       .scratch = scratch,
                       .temperature = 1,
                       .visible = view->buffers->visible,
                       .is_sparse = is_sparse,
                       .edited = scratch->edited,
                       .logits = scratch->edited_logits,
                       .ids = scratch->edited_ids};
}

/* An edited token is no longer read from the input, and loses its edit if a mask forbids it. No
 * branch depends on the mask, since it would be mispredicted. */
void tkd_apply_edits(tkd_view *view, const tkd_edits *edits) {
    uint64_t *visible = edits->visible, *edited = edits->edited;
    size_t kept = 0;
    for (size_t i = 0, count = edits->count; i < count; i++) {
        int32_t id = edits->ids[i];
        uint64_t forbidden = ~visible[tkd_word(id)] & tkd_bit(id);
        tkd_clear(visible, id);
        edited[tkd_word(id)] &= ~forbidden;
        edits->ids[kept] = id;
        kept += !forbidden;
    }
    view->edit_count = kept;
    view->blocks.edited = kept ? edited : NULL;
}
