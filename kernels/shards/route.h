/* Chooses a split row's reductions, round by round. A split row starts here. */
#ifndef TKD_ROUTE_H
#define TKD_ROUTE_H

#include "shard_state.h"

/* Chooses the first round's reductions. `state` has valid parameters and its outputs. `whole` is
 * the row, but has no logits. */
tkd_status tkd_start_route(tkd_shard_state *state, const tkd_request *whole,
                           const tkd_algorithm *algorithm);

/* Once every slice's partial result has been merged: writes the outputs that are now known, and
 * chooses the next round's reductions, if any. */
tkd_status tkd_advance(tkd_shard_state *state, const tkd_request *whole,
                       const tkd_algorithm *algorithm);

#endif
