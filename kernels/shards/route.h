/* Decides what to ask of a split row, round by round. A split row starts here. */
#ifndef TKD_ROUTE_H
#define TKD_ROUTE_H

#include "shard_state.h"

/* The ledger has valid parameters and its outputs. `whole` is the row, but has no logits. */
tkd_status tkd_start_route(tkd_shard_state *state, const tkd_request *whole,
                           const tkd_algorithm *algorithm);

/* Once every slice's answer has been merged. */
tkd_status tkd_advance(tkd_shard_state *state, const tkd_request *whole,
                       const tkd_algorithm *algorithm);

#endif
