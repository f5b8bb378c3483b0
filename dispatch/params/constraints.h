/* One step's masks and lists, applied on top of a sampler's. */
#ifndef TKD_CONSTRAINTS_H
#define TKD_CONSTRAINTS_H

#include "bytes/buffer.h"
#include "param_lists.h"

/* Whether `step` differs from the defaults only in what one step may set: lists, uniforms and
 * TKD_RULE_SKIP_LOGPROBS. */
bool tkd_is_for_a_step(const tkd_params *step, const tkd_params *defaults);

/* Adds the constraints of `step` to `params`. Both must be valid. Where both have a list of one
 * kind, the combined list is kept in `buffers`. */
tkd_status tkd_add_constraints(tkd_params *params, const tkd_params *step,
                               tkd_buffer buffers[TKD_LIST_COUNT]);

/* Narrows params->bitmask to the tokens that `bitmask` allows too. `room` must be at least as long
 * as the shorter of the two masks, and may be either of them. */
void tkd_intersect_bitmask(tkd_params *params, const uint32_t *bitmask, size_t words,
                           uint32_t *room);

#endif
