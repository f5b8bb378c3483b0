/* Top-p and the plain draw need the weight of the whole row, and the exact pass costs many reads.
 * So an estimate with a proven bound brackets that weight. The answer moves one way only as the
 * weight grows, so if both ends of the bracket give the same answer, it is the exact one. If they
 * do not, a more accurate pass follows, and the last is exact. */
#ifndef TKD_BRACKET_H
#define TKD_BRACKET_H

#include "row/view.h"

typedef struct {
    uint64_t low, high;
} tkd_bracket;

/* ---- These two, like tkd_view_weight, leave a running sum in scratch->segment_ends. ---- */

/* For the tokens below `ceiling`, where tkd_can_estimate allows it. */
void tkd_estimate_finely(const tkd_view *view, tkd_scale scale, float ceiling);

/* From the scan's sums, so it reads no logit. `best` is some of the view's tokens, with their
 * weights, which count exactly. */
void tkd_estimate_roughly(const tkd_view *view, const tkd_list *best);

/* The weight of segments `first` up to `end`, by the last of those three. */
tkd_bracket tkd_bracket_of(const tkd_view *view, tkd_accuracy accuracy, size_t first, size_t end);

static inline bool tkd_has_rough_sums(const tkd_view *view, tkd_scale scale) {
    return view->rough_temperature == scale.temperature;
}

/* A floor for `best`. Few tokens reach it, and in a peaked row the rest weigh little. */
float tkd_floor_for_rough(const tkd_view *view);

#endif
