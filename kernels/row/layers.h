/* Builds a view, a layer at a time: the input, then masks, then edits. */
#ifndef TKD_LAYERS_H
#define TKD_LAYERS_H

#include "row/edits.h"
#include "row/view.h"

void tkd_start_view(tkd_view *view, const tkd_request *request, const tkd_scratch *scratch,
                    const tkd_view_buffers *buffers);

/* Hides what the allow list and the bitmask forbid. */
void tkd_apply_masks(tkd_view *view);

/* Used instead of tkd_apply_masks: hides every token that is not in `shown`. */
void tkd_show_only(tkd_view *view, tkd_ids shown);

/* Whether the inputs may be those of a shifted row (request/finite_masks.h). Nearly always the
 * first few show that they are not. */
bool tkd_is_low_throughout(const tkd_request *request);

/* Finite masks mostly stay in a view: they have no weight, and a gather or a copy leaves them out.
 * This hides them, by a pass over the row, where leaving them in would change a result. */
void tkd_hide_finite_masks(tkd_view *view);

/* Whether a penalty has taken a logit so low that it would pass for a mask. */
bool tkd_has_low_edit(const tkd_view *view);

/* An empty table of edits, for the steps to fill. The masks must have been applied. */
tkd_edits tkd_start_edits(const tkd_view *view, bool is_sparse);

/* Makes the steps' edits a part of the view. */
void tkd_apply_edits(tkd_view *view, const tkd_edits *edits);

/* The bitmask's word for a block, which is all ones if there is no bitmask. */
uint64_t tkd_bitmask_word(const tkd_request *request, size_t block);

#endif
