/* One slice's part of a message, for one row that needs another round. */
#ifndef TKD_PARTIAL_H
#define TKD_PARTIAL_H

#include "shard_state.h"

/* Writes the slice's partial results to state->partial. */
void tkd_write_partial(tkd_shard_state *state, const tkd_request *slice);

/* Slices must come in the order of their ids. A fault of the row goes to state->status, and a fault
 * of the message to from->status. */
void tkd_merge_partial(tkd_shard_state *state, const tkd_request *whole, size_t first_id,
                       size_t count, tkd_reader *from);

#endif
