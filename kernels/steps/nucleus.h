/* Where top-p's nucleus ends. */
#ifndef TKD_NUCLEUS_H
#define TKD_NUCLEUS_H

#include "row/row.h"

/* It leaves the row listed, with at least the nucleus and min_keep tokens, as far as the next step
 * can keep them. Where only the winner matters, that may be all that it lists and returns. */
tkd_prefix tkd_find_nucleus(tkd_row *row);

#endif
