/* Top-p as the first cut of a split row, in at most four rounds. */
#ifndef TKD_SHARDS_TOP_P_H
#define TKD_SHARDS_TOP_P_H

#include "driver/plan.h"
#include "shard_state.h"

void tkd_start_top_p(tkd_shard_state *state, const tkd_plan *plan);
tkd_status tkd_advance_top_p(tkd_shard_state *state, const tkd_request *whole);

#endif
