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

void tkd_lay_input(tkd_view *view, const tkd_request *request, const tkd_scratch *scratch,
                   const tkd_view_buffers *buffers) {
    view->request = request;
    view->scratch = scratch;
    view->buffers = buffers;
    view->edit_count = 0;
    view->rough_temperature = 0;
    view->is_short = view->shares_infinities = false;

    tkd_blocks *blocks = &view->blocks;
    blocks->logits = request->logits;
    blocks->dtype = request->dtype;
    blocks->whole_blocks = request->vocab / TKD_BLOCK;
    blocks->blocks = (request->vocab + TKD_BLOCK - 1) / TKD_BLOCK;
    blocks->visible = blocks->edited = NULL;
    blocks->edits = scratch->edited_logits;
    blocks->block_max = buffers->block_max;
    copy_tail(blocks, request->vocab);
}

uint64_t tkd_bitmask_word(const tkd_params *params, size_t block) {
    if (!params->bitmask)
        return UINT64_MAX;
    uint64_t low = 2 * block < params->bitmask_words ? params->bitmask[2 * block] : 0;
    uint64_t high = 2 * block + 1 < params->bitmask_words ? params->bitmask[2 * block + 1] : 0;
    return high << 32 | low;
}

void tkd_lay_masks(tkd_view *view) {
    const tkd_params *params = view->request->params;
    uint64_t *visible = view->buffers->visible;
    size_t blocks = view->blocks.blocks;
    if (params->allowed.count != TKD_ALL) {
        memset(visible, 0, blocks * sizeof *visible);
        for (size_t i = 0; i < params->allowed.count; i++) {
            int32_t id = params->allowed.ids[i];
            visible[tkd_word(id)] |= tkd_bit(id) & tkd_bitmask_word(params, tkd_word(id));
        }
    } else if (params->bitmask) {
        const uint32_t *words = params->bitmask;
        size_t covered = tkd_min_size(blocks, params->bitmask_words / 2);
        for (size_t block = 0; block < covered; block++)
            visible[block] = (uint64_t)words[2 * block + 1] << 32 | words[2 * block];
        for (size_t block = covered; block < blocks; block++)
            visible[block] = tkd_bitmask_word(params, block);
    } else {
        memset(visible, 0xff, blocks * sizeof *visible);
    }
    view->blocks.visible = visible;
}

void tkd_lay_only(tkd_view *view, tkd_ids shown) {
    uint64_t *visible = view->buffers->visible;
    memset(visible, 0, view->blocks.blocks * sizeof *visible);
    for (size_t i = 0; i < shown.count; i++)
        tkd_set(visible, shown.ids[i]);
    view->blocks.visible = visible;
}

void tkd_lay_low_mask(tkd_view *view) {
    if (!tkd_rule(view->request->params, TKD_RULE_MASK_LOW_LOGITS))
        return;
    view->request->passes->hide_low(&view->blocks, view->buffers->visible);
    view->blocks.visible = view->buffers->visible;
}

tkd_edits tkd_start_edits(const tkd_view *view, bool is_sparse) {
    const tkd_scratch *scratch = view->scratch;
    memset(scratch->edited, 0, view->blocks.blocks * sizeof *scratch->edited);
    return (tkd_edits){.request = view->request,
                       .params = view->request->params,
                       .scratch = scratch,
                       .blocks = view->blocks.blocks,
                       .visible = view->buffers->visible,
                       .is_sparse = is_sparse,
                       .edited = scratch->edited,
                       .logits = scratch->edited_logits,
                       .ids = scratch->edited_ids};
}

/* An edited token is no longer read from the input, and loses its edit if a mask forbids it. No
 * branch depends on which, since a mask would mispredict it. */
void tkd_lay_edits(tkd_view *view, const tkd_edits *edits) {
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
