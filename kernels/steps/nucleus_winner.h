/* Top-p before a Gumbel draw needs no nucleus. If the whole row's winner lies inside the nucleus,
 * it is the nucleus's winner too, and a bracket on the weight above or below it mostly tells
 * whether it does. If the winner lies outside, so does every token as low, and the next try is
 * among those above. */
#ifndef TKD_NUCLEUS_WINNER_H
#define TKD_NUCLEUS_WINNER_H

#include "row/bracket.h"
#include "row/row.h"

/* How far total - target can be from (1 - p) * total as doubles give it, for totals up to 2^62. */
#define TKD_TARGET_ROUNDING 4096

/* The weight that the nucleus must reach. */
static inline uint64_t tkd_nucleus_target(const tkd_row *row, uint64_t total) {
    return tkd_fraction_target(row->params->top_p, total,
                               tkd_rule(row->params, TKD_RULE_TOP_P_EXCEEDS));
}

/* The row's list is weighed, and holds the view's tokens that reach `floor`. True if the list has
 * become the winner alone. Otherwise the list is unchanged. */
bool tkd_keep_nucleus_winner(tkd_row *row, float floor, tkd_bracket total);

#endif
