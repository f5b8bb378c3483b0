/* The parts that several reductions share. */
#ifndef TKD_REDUCTION_HELPERS_H
#define TKD_REDUCTION_HELPERS_H

#include "reduction.h"

/* ---- Writing ---- */

/* The slice's tokens as candidates, at the distribution's temperature and the slice's own
 * maximum. */
void tkd_start_slice(tkd_row *row, const tkd_own_slice *slice);

/* As tkd_start_slice, for the tokens that reach `floor`. False if there are none. */
bool tkd_start_slice_from(tkd_row *row, const tkd_own_slice *slice, float floor);

/* Lists the candidates, weighs them against the whole row's maximum, and returns their total. */
uint64_t tkd_weigh_in_row(tkd_row *row, const tkd_own_slice *slice);

/* The slice's weight against the whole row's maximum. `surprisal` may be NULL. */
uint64_t tkd_slice_total(const tkd_own_slice *slice, uint64_t *surprisal);

/* `id` counts from the slice's start. */
void tkd_put_token(const tkd_own_slice *slice, int32_t id, float logit);

/* Fails the partial result if `row` has found that the logits changed. */
void tkd_finish_slice(const tkd_row *row, const tkd_own_slice *slice);

/* ---- Merging ---- */

tkd_token tkd_take_token(const tkd_merged_slice *slice);

/* Reads a count and that many tokens, which go to the end of the distribution's list. */
void tkd_take_tokens(const tkd_merged_slice *slice);

/* Reads a weight, and appends it to state->slice_weights. */
void tkd_take_slice_weight(const tkd_merged_slice *slice);

#endif
