#include "driver/run.h"

#include "row/layers.h"
#include "row/scan.h"

/* With `only_allowed`, it leaves out the masks that tkd_scan_allowed applies to its few tokens. */
static void lay_view(tkd_row_run *run, const tkd_request *request, bool only_allowed) {
    const tkd_params *params = request->params;
    const tkd_steps *steps = &run->plan.edits;
    tkd_make_plan(&run->plan, params);
    tkd_lay_out_scratch(&run->scratch, request);
    tkd_lay_input(&run->view, request, &run->scratch, &run->scratch.edited_view);
    bool has_masks = params->bitmask || params->allowed.count != TKD_ALL;
    if (steps->count || (has_masks && !only_allowed))
        tkd_lay_masks(&run->view);
    if (!only_allowed)
        tkd_lay_low_mask(&run->view);
    if (!steps->count)
        return;
    tkd_edits edits = tkd_start_edits(&run->view);
    for (size_t i = 0; i < steps->count; i++)
        steps->steps[i]->edit(&edits);
    tkd_lay_edits(&run->view, &edits);
}

void tkd_run_edits(tkd_row_run *run, const tkd_request *request) { lay_view(run, request, false); }

static tkd_status scan_for(tkd_row_run *run, const tkd_request *request, bool will_filter,
                           bool will_estimate) {
    bool tolerant = tkd_rule(request->params, TKD_RULE_TOLERATE_NON_FINITE);
    bool only_allowed = request->params->allowed.count <= tkd_short_list_limit(request->vocab);
    lay_view(run, request, only_allowed);
    if (only_allowed)
        return tkd_scan_allowed(&run->view, tolerant);
    const tkd_plan *plan = &run->plan;
    bool rough =
        will_filter && (plan->first_cut ? plan->first_cut->wants_rough_sums : will_estimate);
    return tkd_scan(&run->view, tolerant, rough ? plan->first_temperature : 0);
}

tkd_status tkd_run_scan(tkd_row_run *run, const tkd_request *request) {
    return scan_for(run, request, false, false);
}

tkd_status tkd_run_filters(tkd_row_run *run, const tkd_request *request, bool will_estimate) {
    tkd_status status = scan_for(run, request, true, will_estimate);
    if (status != TKD_OK)
        return status;
    const tkd_steps *filters = &run->plan.filters;
    tkd_start_row(&run->row, &run->view);
    for (size_t i = 0; i < filters->count; i++) {
        if (tkd_is_listed(&run->row) && run->row.list.count == 1 && filters->steps[i]->keeps_prefix)
            continue;
        run->row.next_floor = i + 1 < filters->count ? filters->steps[i + 1]->floor : NULL;
        filters->steps[i]->filter(&run->row);
    }
    return tkd_row_status(&run->row);
}

tkd_status tkd_scan_raw(tkd_view *view, const tkd_request *request, const tkd_scratch *scratch,
                        bool tolerant) {
    tkd_lay_input(view, request, scratch, &scratch->raw_view);
    tkd_lay_low_mask(view);
    return tkd_scan(view, tolerant, 0);
}
