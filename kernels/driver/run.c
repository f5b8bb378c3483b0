#include "driver/run.h"

#include "driver/edit.h"
#include "row/layers.h"
#include "row/scan.h"

static void prepare(tkd_row_run *run, const tkd_request *request) {
    tkd_make_plan(&run->plan, request->params);
    tkd_lay_out_scratch(&run->scratch, request);
}

void tkd_run_edits(tkd_row_run *run, const tkd_request *request) {
    prepare(run, request);
    tkd_apply_all(&run->view, &run->plan, request, &run->scratch, false);
}

static bool has_short_allow_list(const tkd_request *request) {
    return request->params->allowed.count <= tkd_short_list_limit(request->vocab);
}

static tkd_status edit_and_scan(tkd_row_run *run, const tkd_request *request,
                                float rough_temperature) {
    bool tolerant = tkd_rule(request->params, TKD_RULE_TOLERATE_NON_FINITE);
    bool only_allowed = has_short_allow_list(request);
    tkd_apply_all(&run->view, &run->plan, request, &run->scratch, only_allowed);
    return only_allowed ? tkd_scan_allowed(&run->view, tolerant)
                        : tkd_scan(&run->view, tolerant, rough_temperature);
}

tkd_status tkd_run_scan(tkd_row_run *run, const tkd_request *request) {
    prepare(run, request);
    return edit_and_scan(run, request, 0);
}

tkd_status tkd_run_view(tkd_row_run *run, const tkd_request *request, tkd_output_needs needs) {
    const tkd_plan *plan = &run->plan;
    prepare(run, request);
    if (!needs.reads_view && !has_short_allow_list(request) &&
        tkd_view_contenders(&run->view, plan, request, &run->scratch))
        return TKD_OK;
    const tkd_step *cut = plan->first_cut;
    bool rough =
        cut ? cut->wants_rough_sums && cut->wants_rough_sums(request->params) : needs.estimates;
    return edit_and_scan(run, request, rough ? plan->first_temperature : 0);
}

void tkd_run_from_list(tkd_row_run *run, const tkd_request *request, tkd_list list) {
    prepare(run, request);
    tkd_view_of_list(&run->view, request, &run->scratch, list);
    tkd_start_row(&run->row, &run->view);
    tkd_set_temperature(&run->row, run->plan.first_temperature);
}

tkd_status tkd_resume_filters(tkd_row_run *run, size_t first, tkd_output_needs needs) {
    const tkd_steps *filters = &run->plan.filters;
    for (size_t i = first; i < filters->count; i++) {
        if (tkd_is_listed(&run->row) && run->row.list.count == 1 && filters->steps[i]->keeps_prefix)
            continue;
        run->row.next_floor = i + 1 < filters->count ? filters->steps[i + 1]->floor : NULL;
        run->row.only_token_matters = needs.only_token && i + 1 == filters->count;
        if (filters->steps[i]->filter)
            filters->steps[i]->filter(&run->row);
        else
            tkd_edit_late(&run->row, filters->steps[i]);
    }
    return tkd_row_status(&run->row);
}

tkd_status tkd_run_filters(tkd_row_run *run, const tkd_request *request, tkd_output_needs needs) {
    tkd_status status = tkd_run_view(run, request, needs);
    if (status != TKD_OK)
        return status;
    tkd_start_row(&run->row, &run->view);
    run->row.spare_view = &run->spare_view;
    return tkd_resume_filters(run, 0, needs);
}

tkd_status tkd_scan_raw(tkd_view *view, const tkd_request *request, const tkd_scratch *scratch,
                        bool tolerant) {
    tkd_start_view(view, request, scratch, &scratch->second_view);
    return tkd_scan(view, tolerant, 0);
}
