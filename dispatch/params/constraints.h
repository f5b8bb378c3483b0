/* One step's masks and lists, applied on top of a sampler's. */
#ifndef TKD_CONSTRAINTS_H
#define TKD_CONSTRAINTS_H

#include "bytes/buffer.h"
#include "param_lists.h"

/* Whether `step` holds nothing that a step cannot. */
bool tkd_is_for_a_step(const tkd_params *step, const tkd_params *defaults);

/* Both must be valid. Where both have a list, the result lies in that list's buffer. */
tkd_status tkd_add_constraints(tkd_params *own, const tkd_params *step,
                               tkd_buffer buffers[TKD_LIST_COUNT]);

/* Leaves `own` the tokens that are in its bitmask and in this one. `room` must hold the shorter of
 * the two, and may be either. */
void tkd_intersect_bitmask(tkd_params *own, const uint32_t *bitmask, size_t words, uint32_t *room);

#endif
