/* Finishes a view: finds its maximum, and fails a row that has a NaN, a +inf or no token. With
 * `tolerant`, a NaN reads as -inf, and a +inf sets has_infinities. */
#ifndef TKD_SCAN_H
#define TKD_SCAN_H

#include "row/view.h"

/* Reads the row once, and leaves the maximum of each block. Given a temperature that is not 0, it
 * also takes the rough sums at that temperature, if it can. */
tkd_status tkd_scan(tkd_view *view, bool tolerant, float rough_temperature);

/* Makes a short view of `ids` alone, which are in rising order, and fit scratch->few. */
tkd_status tkd_scan_few(tkd_view *view, tkd_ids ids, bool tolerant);

/* Makes a finished, short view of finite logits that are held elsewhere. It reads no input. */
void tkd_view_of_list(tkd_view *view, const tkd_request *request, const tkd_scratch *scratch,
                      tkd_list list);

/* For a short allow list: reads those tokens alone. It applies the masks itself. */
tkd_status tkd_scan_allowed(tkd_view *view, bool tolerant);

#endif
