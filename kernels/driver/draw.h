/* The draw: the inverse CDF in vocabulary order. */
#ifndef TKD_DRAW_H
#define TKD_DRAW_H

#include "row/row.h"

tkd_status tkd_draw(tkd_row *row, const tkd_outputs *outputs);

/* One token, by the list's weights. */
int32_t tkd_draw_listed(tkd_row *row, double uniform);

#endif
