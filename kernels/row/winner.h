/* The Gumbel draw, and the watermark: finds the token with the largest key. A bound on a block's
 * keys takes one word of noise, and only the few blocks whose bound beats the best key so far are
 * opened. */
#ifndef TKD_WINNER_H
#define TKD_WINNER_H

#include "row/row.h"

/* A winner among the candidates for each draw. False if the logits have changed. */
bool tkd_find_winners(const tkd_row *row, uint32_t draws, int32_t *tokens);

/* The first draw's winner among the view's tokens that reach `floor`; -1 if the logits have
 * changed. */
int32_t tkd_winner_in_view(const tkd_row *row, float floor);

#endif
