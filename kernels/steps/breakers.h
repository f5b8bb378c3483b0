/* Finds DRY's latest sequence breaker in the history. */
#ifndef TKD_BREAKERS_H
#define TKD_BREAKERS_H

#include "row/edits.h"

/* How many tokens follow it, or `reach` if it does not start within that many. */
size_t tkd_tokens_since_breaker(const tkd_edits *edits, size_t reach);

#endif
