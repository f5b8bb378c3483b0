/* Top-p and the plain draw need the weight of the whole row, and the exact pass costs many reads.
 * So an estimate with a proven bound brackets that weight. The result moves one way only as the
 * weight grows, so if both ends of the bracket give the same result, it is the exact one. If they
 * do not, a more accurate pass follows, and the last is exact. */
#ifndef TKD_BRACKET_H
#define TKD_BRACKET_H

#include "row/view.h"

typedef struct {
    uint64_t low, high;
} tkd_bracket;

tkd_bracket tkd_bracket_around(uint64_t estimate, double bound);

/* Whether a token is drawn whatever its own weight, and the weights before and after it, are within
 * their brackets. Measured from the token's start, the point moves back as `before` grows, since
 * uniform < 1, and on as the other two grow, but less than the token's end does with `own`. */
static inline bool tkd_is_surely_drawn(double uniform, tkd_bracket before, uint64_t least_own,
                                       tkd_bracket after) {
    return tkd_draw_point(uniform, before.high + least_own + after.low) >= before.high &&
           tkd_draw_point(uniform, before.low + least_own + after.high) < before.low + least_own;
}

/* ---- An estimate, like tkd_view_weight, leaves a running sum in scratch->segment_ends. ---- */

/* For the tokens below `ceiling`, where tkd_can_estimate allows it. */
void tkd_estimate_finely(const tkd_view *view, tkd_scale scale, float ceiling);

/* From the scan's sums, so it reads no logit. `best` is some of the view's tokens, with their
 * weights, which count exactly. */
void tkd_estimate_roughly(const tkd_view *view, const tkd_list *best);

/* The weight of segments `first` up to `end`, from scratch->segment_ends. `accuracy` is that of the
 * pass that wrote it. */
tkd_bracket tkd_bracket_of(const tkd_view *view, tkd_accuracy accuracy, size_t first, size_t end);

/* The whole view's bracket, as from tkd_estimate_roughly, at less cost. `weight` is that of `best`.
 * It leaves scratch->segment_ends as it was. */
tkd_bracket tkd_rough_total(const tkd_view *view, const tkd_list *best, uint64_t weight);

/* Takes a segment's rough sum again, for a view that has lost a token. Subtracting would leave an
 * error in proportion to that token. */
void tkd_renew_rough_sum(const tkd_view *view, size_t segment);

/* A floor for tkd_estimate_roughly's `best`: few tokens reach it, and in a peaked row the rest
 * weigh little. False if the view has no rough sums at this scale, or is so even that the sums
 * could decide nothing. */
bool tkd_floor_for_rough(const tkd_view *view, tkd_scale scale, float *floor);

#endif
