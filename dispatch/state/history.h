/* The tokens of a request, with counts for a range of them that moves as the history grows. */
#ifndef TKD_HISTORY_H
#define TKD_HISTORY_H

#include "count_table.h"
#include "shared_array.h"

struct tkd_history {
    tkd_shared_array tokens;
    size_t prompt_count;
    uint32_t rules;
    tkd_count_table *table; /* NULL until counts are wanted */
    size_t start, end;      /* the counted range */
};

static inline size_t tkd_output_count(const tkd_history *history) {
    return history->tokens.bytes / sizeof(int32_t) - history->prompt_count;
}

/* Makes sure that an append of this many valid tokens cannot fail. */
tkd_status tkd_reserve_output(tkd_history *history, size_t count);

/* tkd_history_attach, for parameters of this release's size. */
void tkd_attach_counts(tkd_history *history, tkd_params *params);

#endif
