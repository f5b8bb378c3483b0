/* The draw: the inverse CDF in vocabulary order, or the Gumbel draw of row/winner.h. */
#ifndef TKD_DRAW_H
#define TKD_DRAW_H

#include "row/row.h"

/* Whether tkd_draw, from a whole view that has not been weighed, would start with an estimate. */
bool tkd_draw_estimates(const tkd_request *request, const tkd_outputs *outputs);

tkd_status tkd_draw(tkd_row *row, const tkd_outputs *outputs);

/* One token, by the list's weights. */
int32_t tkd_draw_listed(tkd_row *row, double uniform);

/* The first entry that exceeds `point`, or the last. */
size_t tkd_find_running(const uint64_t *running, size_t count, uint64_t point);

/* In a list that is weighed, the first position whose running weight exceeds `point`. */
size_t tkd_position_at(const tkd_row *row, uint64_t point);

#endif
