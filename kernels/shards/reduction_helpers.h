/* What several questions are made of. */
#ifndef TKD_REDUCTION_HELPERS_H
#define TKD_REDUCTION_HELPERS_H

#include "reduction.h"

/* ---- Answering ---- */

/* The slice's tokens as candidates, at the side's temperature and the slice's own maximum. */
void tkd_start_slice(tkd_row *row, const tkd_own_slice *slice);

/* The same, of those that reach `floor`. False if there are none. */
bool tkd_start_slice_from(tkd_row *row, const tkd_own_slice *slice, float floor);

/* These weigh against the whole row's maximum. */
uint64_t tkd_weigh_in_row(tkd_row *row, const tkd_own_slice *slice);
uint64_t tkd_slice_total(const tkd_own_slice *slice, uint64_t *surprisal); /* which may be NULL */

/* `id` counts from the slice's start. */
void tkd_put_token(const tkd_own_slice *slice, int32_t id, float logit);

/* Passes on what the candidates have seen of logits that changed. */
void tkd_finish_slice(const tkd_row *row, const tkd_own_slice *slice);

/* ---- Merging ---- */

tkd_token tkd_take_token(const tkd_merged_slice *slice);

/* A count and so many tokens, which go to the end of the side's list. */
void tkd_take_tokens(const tkd_merged_slice *slice);

/* A weight, which is noted as this slice's. */
void tkd_take_slice_weight(const tkd_merged_slice *slice);

#endif
