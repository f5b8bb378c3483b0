/* Log-probabilities of a row that no rank holds. They come from the state's `reported`. */
#ifndef TKD_LOGPROBS_H
#define TKD_LOGPROBS_H

#include "shard_state.h"

/* Writes the outputs that the last round has made known, and sets a reduction for the rest.
 * `had_tokens` is state->has_tokens from before that round. */
tkd_status tkd_advance_report(tkd_shard_state *state, const tkd_request *whole, bool had_tokens);

#endif
