/* A sampler as a row of a call. */
#ifndef TKD_SAMPLER_ROWS_H
#define TKD_SAMPLER_ROWS_H

#include "sampler.h"

/* Rows run side by side, so a sampler must be in only one. The first row that names a sampler
 * claims it. `call` is any address that no other call has. */
void tkd_claim_samplers(const void *call, tkd_sampler *const *samplers, size_t count);
void tkd_release_samplers(const void *call, tkd_sampler *const *samplers, size_t count);
/* The row's sampler, or NULL if the row did not get the claim on it. */
tkd_sampler *tkd_claimed_sampler(const void *call, tkd_sampler *const *samplers, size_t row);

/* Writes the checked parameters of the sampler's next draw, with the constraints of `step` on top.
 * `step` must be valid, or NULL. `params` is filled even on failure. Also reserves room to accept
 * `accepts` tokens. */
tkd_status tkd_sampler_row(tkd_sampler *sampler, const tkd_params *step, size_t vocab,
                           size_t accepts, tkd_params *params);

/* Makes a row's outputs take each state, whether or not the caller asked for it. */
void tkd_ask_for_states(tkd_sampler *sampler, tkd_outputs *outputs);

/* Records a draw, from outputs that tkd_ask_for_states has prepared. */
void tkd_note_draw(tkd_sampler *sampler, const tkd_outputs *outputs);

#endif
