/* The algorithm that the scalar and vector backends share. A row starts here. */
#include "driver/pipeline.h"

#include "driver/beam.h"
#include "driver/draw.h"
#include "driver/grammar.h"
#include "driver/report.h"
#include "driver/speculative.h"
#include "row/layers.h"

/* A given token that could not have been drawn teaches nothing. */
static bool could_be_drawn(const tkd_row *row) {
    const int32_t *given = row->view->request->given_token;
    return !given || tkd_weight(row->scale, tkd_candidate_logit(row, *given)) > 0;
}

tkd_status tkd_draw_survivors(tkd_row_run *run, const tkd_outputs *outputs) {
    tkd_report_distribution(&run->row, outputs);
    tkd_status status = tkd_draw(&run->row, outputs);
    for (size_t i = 0; status == TKD_OK && i < run->plan.filters.count; i++)
        if (run->plan.filters.steps[i]->learn && could_be_drawn(&run->row))
            run->plan.filters.steps[i]->learn(&run->row, outputs);
    return status;
}

static tkd_status sample(const tkd_request *request, const tkd_outputs *outputs) {
    tkd_row_run run;
    const tkd_params *params = request->params;
    tkd_output_needs needs = {
        .only_token = outputs->tokens && !request->given_token && outputs->draws == 1 &&
                      !tkd_report_needs_survivors(params, outputs),
        .estimates = tkd_draw_estimates(request, outputs) && !tkd_report_weighs(params, outputs),
        .reads_view =
            tkd_wants_logprobs(params, outputs) && tkd_logprob_kind_of(params) == TKD_UNTRUNCATED};
    tkd_status status = tkd_run_filters(&run, request, needs);
    if (status == TKD_OK)
        status = tkd_draw_survivors(&run, outputs);
    return status == TKD_OK ? tkd_report_logprobs(&run.row, outputs) : status;
}

static float mask_limit(const tkd_request *request) {
    return tkd_is_low_throughout(request) ? tkd_find_mask_limit(request) : TKD_LOW_LOGIT;
}

static tkd_status check(const tkd_request *request) {
    tkd_row_run run;
    return tkd_run_scan(&run, request);
}

static void edit(const tkd_request *request, float *edited) {
    tkd_row_run run;
    tkd_run_edits(&run, request);
    tkd_view_copy(&run.view, edited);
}

static void write_gradient(const tkd_request *request, const float *probs, tkd_slope slope,
                           void *gradient) {
    request->passes->gradient(probs, request->vocab, slope, request->dtype, gradient);
}

const tkd_algorithm tkd_pipeline = {.scratch_bytes = tkd_scratch_bytes,
                                    .mask_limit = mask_limit,
                                    .sample = sample,
                                    .ask_grammar = tkd_ask_what_matters,
                                    .check = check,
                                    .edit = edit,
                                    .verify_token = tkd_verify_token,
                                    .draft_mass = tkd_draft_mass,
                                    .continue_beam = tkd_continue_beam,
                                    .write_gradient = write_gradient};
