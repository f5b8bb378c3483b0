/* As in transformers, the edits apply to the log-probabilities, and the result is not normalised
 * again. */
#include "driver/beam.h"

#include "driver/edit.h"
#include "driver/run.h"
#include "row/ranking.h"

/* Without edits, only the best tokens need their log-probabilities. Rounding can tie a token with
 * one whose logit is higher, so the list goes down to a logit that ties with none of the best. */
static bool list_unedited(tkd_row *row, size_t count, float log_total) {
    tkd_plan plan;
    tkd_make_plan(&plan, row->params);
    if (plan.edits.count || tkd_has_masks(row->params) || tkd_is_listed(row))
        return false;
    float floor = tkd_floor_of_best(row->view, count);
    float least = tkd_logprob(row->scale, log_total, floor);
    floor -= (fabsf(floor) + fabsf(least) + 1) * 0x1p-20f;
    float below = tkd_logprob(row->scale, log_total, floor);
    if (!(below < least && below > -INFINITY))
        return false;
    tkd_list_from_view(row, floor);
    row->passes->rescale(row->list.logit, row->list.count, row->scale.max, 1, log_total);
    tkd_commit_logits(row);
    return true;
}

static tkd_status write_best(tkd_row *row, size_t *count, int32_t *ids, float *logprobs) {
    tkd_ranking best = tkd_rank_best(row, *count);
    for (size_t i = 0; i < best.count; i++) {
        ids[i] = row->list.id[best.positions[i]];
        logprobs[i] = row->list.logit[best.positions[i]];
    }
    *count = best.count;
    return tkd_row_status(row);
}

tkd_status tkd_continue_beam(const tkd_request *request, size_t *count, int32_t *ids,
                             float *logprobs) {
    tkd_row_run run;
    tkd_lay_out_scratch(&run.scratch, request);
    tkd_status status = tkd_scan_raw(&run.view, request, &run.scratch,
                                     tkd_rule(request->params, TKD_RULE_TOLERATE_NON_FINITE));
    if (status != TKD_OK)
        return status;
    tkd_start_row(&run.row, &run.view);
    float log_total = (float)tkd_log_total(tkd_total_weight(&run.row));
    if (run.row.changed)
        return TKD_ERR_CHANGED;
    if (list_unedited(&run.row, *count, log_total))
        return write_best(&run.row, count, ids, logprobs);

    /* The log-softmax is an edit of every token, so it goes into the table of edited logits. */
    float *all_logprobs = run.scratch.edited_logits;
    tkd_view_copy(&run.view, all_logprobs);
    run.row.passes->rescale(all_logprobs, request->vocab, run.view.max, 1, log_total);
    tkd_request normalised = *request;
    normalised.mask_limit = -FLT_MAX; /* only an input can be a mask */
    normalised.logits = all_logprobs;
    normalised.dtype = TKD_F32;
    status = tkd_run_scan(&run, &normalised);
    if (status != TKD_OK)
        return status;
    tkd_start_row(&run.row, &run.view);
    return write_best(&run.row, count, ids, logprobs);
}
