#include "driver/plan.h"

static void add_step(tkd_plan *plan, const tkd_step *step, const tkd_params *params) {
    if (!step->is_on(params))
        return;
    tkd_steps *list = step->edit ? &plan->edits : &plan->filters;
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
    bool is_placed[TKD_MAX_ORDER + 1] = {false};
    for (size_t i = 0; i < TKD_MAX_ORDER && params->order[i]; i++) {
        add_step(plan, tkd_step_numbered(params->order[i]), params);
        is_placed[params->order[i]] = true;
    }
    for (const tkd_place *place = tkd_places; place < tkd_places + tkd_place_count; place++) {
        bool applies =
            (params->rules & place->when) == place->when && !(params->rules & place->unless);
        if (applies && !is_placed[place->step->number])
            add_step(plan, place->step, params);
    }
    drop_wasted_filters(&plan->filters, params);
    find_first_cut(plan, params);
}
