/* Where top-p's nucleus ends. */
#ifndef TKD_NUCLEUS_H
#define TKD_NUCLEUS_H

#include "row/row.h"

/* Leaves the row listed, with at least the nucleus and min_keep tokens, as far as the next step can
 * keep them. Under only_token_matters, it may list and return the drawn token alone. */
tkd_prefix tkd_find_nucleus(tkd_row *row);

#endif
