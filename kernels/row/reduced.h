/* A view without a few of its tokens, made without another scan. */
#ifndef TKD_REDUCED_H
#define TKD_REDUCED_H

#include "row/view.h"

/* `removed` is in rising order, and `max` is the best logit that is left. The new view takes over
 * the rough sums, so the old one must not be estimated from again. */
void tkd_reduce_view(tkd_view *reduced, const tkd_view *view, tkd_ids removed, float max);

#endif
