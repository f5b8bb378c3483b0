/* A row's plan: the steps that are on, in order. Making it reads no logit. */
#ifndef TKD_PLAN_H
#define TKD_PLAN_H

#include "steps/table.h"

typedef struct {
    const tkd_step *steps[TKD_MAX_STEP_SLOTS];
    size_t count;
} tkd_steps;

typedef struct {
    tkd_steps edits, filters; /* a late edit is among the filters */
    /* The first cut: the first filter that does more than set a fixed temperature, and so meets the
     * whole view. NULL if there is none. */
    const tkd_step *first_cut;
    float first_temperature; /* in force at the first cut, or at the draw if there is none */
    size_t first_cut_at;     /* its index in `filters` */
} tkd_plan;

void tkd_make_plan(tkd_plan *plan, const tkd_params *params);

#endif
