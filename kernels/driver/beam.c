/* One beam's best continuations. As in transformers, the edits apply to the log-probabilities, and
 * the result is not normalised again. */
#include "row/edits.h"
#include "steps/samplers.h"

/* Leaves the log-softmax in the table of edited logits, where the edits can then work in place. */
static const float *log_softmax(tkd_row *row) {
    float *logprobs = tkd_edited_logits(row);
    size_t vocab = row->request->vocab;
    float log_total = (float)tkd_log_total(tkd_total_weight(row));
    if (row->listed) {
        for (size_t id = 0; id < vocab; id++)
            logprobs[id] = tkd_logit_of(row, (int32_t)id);
    } else {
        tkd_copy_view(row, logprobs);
    }
    row->passes->rescale(logprobs, vocab, row->scale.max, 1, log_total);
    return logprobs;
}

tkd_status tkd_continue_beam(const tkd_request *request, size_t *count, int32_t *ids,
                             float *logprobs) {
    bool tolerant = tkd_rule(request->params, TKD_RULE_TOLERATE_NON_FINITE);
    tkd_row row;
    tkd_row_init(&row, request);
    tkd_view_raw(&row);
    tkd_status status = tkd_scan(&row, tolerant);
    if (status != TKD_OK)
        return status;

    tkd_params params = *request->params;
    params.rules &= ~(uint32_t)TKD_RULE_MASK_LOW_LOGITS; /* the rule is for the input alone */
    tkd_request normalised = *request;
    normalised.params = row.params = &params;
    normalised.logits = log_softmax(&row);
    normalised.dtype = TKD_F32;
    row.request = &normalised;
    tkd_view_edited(&row);
    status = tkd_scan(&row, tolerant);
    if (status != TKD_OK)
        return status;
    tkd_sort_best(&row, *count);
    *count = row.list.count;
    memcpy(ids, row.list.id, *count * sizeof *ids);
    memcpy(logprobs, row.list.logit, *count * sizeof *logprobs);
    return tkd_row_status(&row);
}
