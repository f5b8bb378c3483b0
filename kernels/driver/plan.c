#include "driver/plan.h"

static void add_step(tkd_steps *list, const tkd_step *step, const tkd_params *params) {
    if ((step->edit || step->filter) && step->is_on(params))
        list->steps[list->count++] = step;
}

/* A filter that keeps the best token is wasted just before a step that keeps that token alone. */
static void drop_wasted_filters(tkd_steps *filters, const tkd_params *params) {
    size_t count = 0;
    for (size_t i = 0; i < filters->count; i++) {
        const tkd_step *step = filters->steps[i];
        if (step->is_greedy && step->is_greedy(params))
            while (count && filters->steps[count - 1]->keeps_prefix)
                count--;
        filters->steps[count++] = step;
    }
    filters->count = count;
}

static void find_first_cut(tkd_plan *plan, const tkd_params *params) {
    plan->first_cut = NULL;
    plan->first_temperature = 1;
    plan->first_cut_at = 0;
    for (size_t i = 0; i < plan->filters.count && !plan->first_cut; i++) {
        const tkd_step *step = plan->filters.steps[i];
        if (step->temperature && step->temperature(params) > 0)
            plan->first_temperature = step->temperature(params);
        else
            plan->first_cut = step;
        plan->first_cut_at = i;
    }
}

void tkd_make_plan(tkd_plan *plan, const tkd_params *params) {
    plan->edits.count = plan->filters.count = 0;
    bool is_in_order[TKD_MAX_ORDER + 1] = {false};
    size_t early_edits = tkd_early_edits(params);
    for (size_t i = 0; i < TKD_MAX_ORDER && params->order[i]; i++) {
        if (i >= early_edits)
            add_step(&plan->filters, tkd_step_numbered(params->order[i]), params);
        is_in_order[params->order[i]] = true;
    }
    for (const tkd_step_slot *slot = tkd_step_slots; slot < tkd_step_slots + tkd_step_slot_count;
         slot++) {
        const tkd_step *step = slot->step;
        for (size_t i = 0; step->number == TKD_STEP_PENALTIES && i < early_edits; i++)
            add_step(&plan->edits, tkd_step_numbered(params->order[i]), params);
        bool applies =
            (params->rules & slot->when) == slot->when && !(params->rules & slot->unless);
        if (applies && !is_in_order[step->number])
            add_step(step->edit ? &plan->edits : &plan->filters, step, params);
    }
    drop_wasted_filters(&plan->filters, params);
    find_first_cut(plan, params);
}
