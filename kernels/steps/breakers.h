/* Finds DRY's latest sequence breaker in the history. */
#ifndef TKD_BREAKERS_H
#define TKD_BREAKERS_H

#include "row/edits.h"

/* How many tokens follow that breaker, or `reach` if none starts in the last `reach` tokens. */
size_t tkd_tokens_since_breaker(const tkd_edits *edits, size_t reach);

#endif
