/* The two ways to draw, once the first cut is known. */
#ifndef TKD_SURVIVORS_H
#define TKD_SURVIVORS_H

#include "driver/run.h"
#include "shard_state.h"

/* Starts a run from the list of state->edited. False if that list lacks the row's best token. */
bool tkd_run_from_shard_state(tkd_row_run *run, const tkd_shard_state *state,
                              const tkd_request *whole);

/* Has the next round make a new list, of the tokens that reach `floor`. */
void tkd_reduce_list_from(tkd_shard_state *state, float floor);

/* From a run that tkd_run_from_shard_state started, every rank makes the draw itself, after the
 * filters from `first_filter` on. */
tkd_status tkd_draw_local(tkd_shard_state *state, tkd_row_run *run, size_t first_filter);

/* Has the slices draw in the next round. The inverse CDF needs the weight of each slice's
 * survivors, in state->slice_weights. */
tkd_status tkd_draw_on_owner(tkd_shard_state *state);

/* After that round: writes the tokens that the slices drew to the outputs. */
tkd_status tkd_take_owners_draw(tkd_shard_state *state);

#endif
