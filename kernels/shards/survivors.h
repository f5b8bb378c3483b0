/* The two ways to draw, once the first cut is known. */
#ifndef TKD_SURVIVORS_H
#define TKD_SURVIVORS_H

#include "driver/run.h"
#include "shard_state.h"

/* Starts a run from the edited side's list. False if it lacks the row's best token. */
bool tkd_run_from_shard_state(tkd_row_run *run, const tkd_shard_state *state,
                              const tkd_request *whole);

/* Asks the slices for a new list. */
void tkd_reduce_list_from(tkd_shard_state *state, float floor);

/* From such a run, every rank makes the draw itself, after the filters from `first_filter` on. */
tkd_status tkd_draw_local(tkd_shard_state *state, tkd_row_run *run, size_t first_filter);

/* Asks the slices to draw. The inverse CDF needs the weight of each one's survivors. */
tkd_status tkd_draw_on_owner(tkd_shard_state *state);
tkd_status tkd_take_owners_draw(tkd_shard_state *state);

#endif
