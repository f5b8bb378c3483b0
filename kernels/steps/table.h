/* Every step, in the order that the rules give. */
#ifndef TKD_TABLE_H
#define TKD_TABLE_H

#include "steps/step.h"

/* A step's position in the default order. A step that a rule moves has two slots, and only one of
 * them has no `when`. */
typedef struct {
    const tkd_step *step;
    uint32_t when, unless; /* the rules that must be set, and clear, for the slot to apply */
} tkd_step_slot;

#define TKD_MAX_STEP_SLOTS 32

extern const tkd_step_slot tkd_step_slots[];
extern const size_t tkd_step_slot_count;

#define TKD_STATE_COUNT 2

extern const tkd_step *const tkd_stateful_steps[TKD_STATE_COUNT];

/* NULL for a number that is no step. */
const tkd_step *tkd_step_numbered(uint32_t number);

/* Whether any step that is on reads the history's ids. */
bool tkd_reads_history(const tkd_params *params);

/* Whether any step that is on has state. */
bool tkd_has_state(const tkd_params *params);

#endif
