/* As in transformers, the edits apply to the log-probabilities, and the result is not normalised
 * again. */
#include "driver/beam.h"

#include "driver/run.h"
#include "row/ranking.h"

/* The log-softmax is an edit of every token, so it goes into the table of edited logits. */
static tkd_status log_softmax(const tkd_request *request, const float **logprobs) {
    tkd_scratch scratch;
    tkd_view view;
    tkd_row row;
    tkd_lay_out_scratch(&scratch, request);
    tkd_status status = tkd_scan_raw(&view, request, &scratch,
                                     tkd_rule(request->params, TKD_RULE_TOLERATE_NON_FINITE));
    if (status != TKD_OK)
        return status;
    tkd_start_row(&row, &view);
    float log_total = (float)tkd_log_total(tkd_total_weight(&row));
    tkd_view_copy(&view, scratch.edited_logits);
    row.passes->rescale(scratch.edited_logits, request->vocab, view.max, 1, log_total);
    *logprobs = scratch.edited_logits;
    return tkd_row_status(&row);
}

tkd_status tkd_continue_beam(const tkd_request *request, size_t *count, int32_t *ids,
                             float *logprobs) {
    const float *all_logprobs;
    tkd_status status = log_softmax(request, &all_logprobs);
    if (status != TKD_OK)
        return status;

    tkd_request normalised = *request;
    normalised.mask_limit = -FLT_MAX; /* only an input can be a mask */
    normalised.logits = all_logprobs;
    normalised.dtype = TKD_F32;
    tkd_row_run run;
    status = tkd_run_scan(&run, &normalised);
    if (status != TKD_OK)
        return status;
    tkd_start_row(&run.row, &run.view);
    tkd_ranking best = tkd_rank_best(&run.row, *count);
    for (size_t i = 0; i < best.count; i++) {
        ids[i] = run.row.list.id[best.positions[i]];
        logprobs[i] = run.row.list.logit[best.positions[i]];
    }
    *count = best.count;
    return TKD_OK;
}
