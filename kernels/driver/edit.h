/* Runs the edits of a plan: those that build a row's view, and the late ones. */
#ifndef TKD_EDIT_H
#define TKD_EDIT_H

#include "driver/plan.h"

static inline bool tkd_has_masks(const tkd_params *params) {
    return params->bitmask || params->allowed.count != TKD_ALL;
}

/* Starts a view of the input, and applies the masks and edits. With `only_allowed`, it leaves out
 * the masks that tkd_scan_allowed applies to its few tokens. */
void tkd_apply_all(tkd_view *view, const tkd_plan *plan, const tkd_request *request,
                   const tkd_scratch *scratch, bool only_allowed);

/* Where the edits only lower logits and the first cut has a floor, a token matters only if its
 * unedited logit reaches that floor. This makes a finished, short view of such contenders, and
 * edits no other token. The filters keep the same tokens of that view as of the whole row. False if
 * the shortcut does not apply. */
bool tkd_view_contenders(tkd_view *view, const tkd_plan *plan, const tkd_request *request,
                         const tkd_scratch *scratch);

/* Edits the candidates, and no other token. The view stays as it was. */
void tkd_edit_late(tkd_row *row, const tkd_step *step);

#endif
