/* Looks for a sequence of ids in the history. */
#ifndef TKD_HISTORY_SEARCH_H
#define TKD_HISTORY_SEARCH_H

#include "request.h"

/* Whether the history has these ids just before position `end`, which is at least their count. */
bool tkd_precede(const tkd_request *request, tkd_ids wanted, size_t end);

/* The position after their last occurrence within [first, end), or 0. `wanted` is not empty. */
size_t tkd_find_last(const tkd_request *request, tkd_ids wanted, size_t first, size_t end);

#endif
