/* The reference's filters. Most only shorten the sorted array. */
#ifndef TKD_REFERENCE_FILTERS_H
#define TKD_REFERENCE_FILTERS_H

#include "ranking.h"

/* Runs every step from the first filter to the last before the draw. */
void tkd_ref_filter(ref_row *row);

#endif
