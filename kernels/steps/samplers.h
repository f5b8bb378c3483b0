/* The steps beyond temperature, top-k, top-p and min-p. Each has the file of its name. */
#ifndef TKD_SAMPLERS_H
#define TKD_SAMPLERS_H

#include "row/row.h"

/* Edits */
void tkd_dry(tkd_row *row);
size_t tkd_tokens_since_breaker(const tkd_row *row, size_t reach); /* breakers.c */
void tkd_ban_ngrams(tkd_row *row);
void tkd_ban_bad_words(tkd_row *row);

/* Filters */
void tkd_top_n_sigma(tkd_row *row);
void tkd_typical(tkd_row *row);
void tkd_epsilon(tkd_row *row);
void tkd_eta(tkd_row *row);
void tkd_xtc(tkd_row *row);
float tkd_row_temperature(tkd_row *row); /* dynamic_temperature.c */
void tkd_mirostat(tkd_row *row);
void tkd_mirostat_learn(tkd_row *row, const tkd_outputs *outputs);

/* Decoding steps: speculative.c and beam.c */
tkd_status tkd_verify_token(const tkd_request *request, const tkd_proposal *proposal,
                            tkd_verdict *verdict);
bool tkd_draft_mass(const tkd_passes *passes, const float *probs, size_t count, uint64_t *mass);
tkd_status tkd_continue_beam(const tkd_request *request, size_t *count, int32_t *ids,
                             float *logprobs);

#endif
