/* Top-p and the plain draw need the weight of the whole row, and SLEEF's exp costs many reads. So
 * an estimate with a proven bound (passes/estimate.h) brackets that weight. The answer moves one
 * way only as the weight grows, so if both ends of the bracket give the same answer, it is the
 * exact one. If they do not, a more accurate pass follows, and the last is exact. */
#ifndef TKD_BRACKET_H
#define TKD_BRACKET_H

#include "row/row.h"

typedef struct {
    uint64_t low, high;
} tkd_bracket;

/* As tkd_view_weight, but an estimate, and of the tokens below `ceiling`. */
static inline uint64_t tkd_estimate(tkd_row *row, tkd_accuracy accuracy, float ceiling) {
    row->passes->estimate(&row->view, row->scale, accuracy, ceiling, row->request->next_logits,
                          row->scratch.running);
    row->total = 0;
    return row->scratch.running[tkd_segments(row) - 1];
}

static inline tkd_bracket tkd_bracket_of(tkd_accuracy accuracy, uint64_t estimate,
                                         size_t segments) {
    uint64_t error =
        (uint64_t)tkd_error_bound(accuracy, (double)estimate, (double)segments * TKD_SEGMENT);
    return (tkd_bracket){estimate > error ? estimate - error : 0, estimate + error};
}

#endif
