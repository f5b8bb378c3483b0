#include "row/reduced.h"

#include "row/bitmap.h"
#include "row/bracket.h"

static void hide_removed(tkd_blocks *blocks, const tkd_scratch *scratch, tkd_ids removed) {
    uint64_t *visible = scratch->second_view.visible, *edited = scratch->spare_bitmap;
    size_t bytes = blocks->blocks * sizeof *visible;
    blocks->visible =
        blocks->visible ? memcpy(visible, blocks->visible, bytes) : memset(visible, 0xff, bytes);
    blocks->edited = blocks->edited ? memcpy(edited, blocks->edited, bytes) : NULL;
    for (size_t i = 0; i < removed.count; i++) {
        tkd_clear(visible, removed.ids[i]);
        tkd_clear(edited, removed.ids[i]);
    }
}

static void renew_maxima(tkd_view *view, tkd_ids removed) {
    tkd_blocks *blocks = &view->blocks;
    size_t padded = (blocks->blocks + TKD_BLOCK - 1) / TKD_BLOCK * TKD_BLOCK;
    blocks->block_max = memcpy(view->buffers->block_max, blocks->block_max, padded * sizeof(float));
    for (size_t i = 0; i < removed.count; i++) {
        _Alignas(64) float logits[TKD_BLOCK];
        float least, most;
        size_t block = tkd_word(removed.ids[i]);
        view->request->passes->widen(blocks, block, 1, logits);
        view->request->passes->extremes(logits, TKD_BLOCK, &least, &most);
        blocks->block_max[block] = fminf(most, view->max); /* the logits may have changed */
    }
}

void tkd_reduce_view(tkd_view *reduced, const tkd_view *view, tkd_ids removed, float max) {
    *reduced = *view;
    reduced->buffers = &view->scratch->second_view;
    reduced->max = max;
    hide_removed(&reduced->blocks, view->scratch, removed);
    renew_maxima(reduced, removed);
    if (view->rough_temperature == 0 || !tkd_rough_line_serves(view->rough.line, max))
        reduced->rough_temperature = 0;
    for (size_t i = 0; reduced->rough_temperature != 0 && i < removed.count; i++)
        tkd_renew_rough_sum(reduced, (uint32_t)removed.ids[i] / TKD_SEGMENT);
}
