/* The inverse CDF under top-p, where the nucleus's edge is still in doubt. */
#ifndef TKD_NUCLEUS_DRAW_H
#define TKD_NUCLEUS_DRAW_H

#include "row/bracket.h"
#include "row/row.h"

/* The row's list is weighed, and holds the view's tokens that reach `floor`. If every total in the
 * bracket gives the same token, the list becomes that token alone. Otherwise it is unchanged. */
bool tkd_keep_nucleus_draw(tkd_row *row, float floor, tkd_bracket total);

#endif
