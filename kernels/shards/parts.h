/* What several questions are made of. */
#ifndef TKD_PARTS_H
#define TKD_PARTS_H

#include "question.h"

/* ---- Answering ---- */

/* The slice's tokens as candidates, at the side's temperature and the slice's own maximum. */
void tkd_start_slice(tkd_row *row, const tkd_answering *slice);

/* The same, of those that reach `floor`. False if there are none. */
bool tkd_start_slice_from(tkd_row *row, const tkd_answering *slice, float floor);

/* These weigh against the whole row's maximum. */
uint64_t tkd_weigh_in_row(tkd_row *row, const tkd_answering *slice);
uint64_t tkd_slice_total(const tkd_answering *slice, uint64_t *surprisal); /* which may be NULL */

/* `id` counts from the slice's start. */
void tkd_put_token(const tkd_answering *slice, int32_t id, float logit);

/* Passes on what the candidates have seen of logits that changed. */
void tkd_finish_slice(const tkd_row *row, const tkd_answering *slice);

/* ---- Merging ---- */

tkd_token tkd_take_token(const tkd_merging *slice);

/* A count and so many tokens, which go to the end of the side's list. */
void tkd_take_tokens(const tkd_merging *slice);

/* A weight, which is noted as this slice's. */
void tkd_take_slice_weight(const tkd_merging *slice);

#endif
