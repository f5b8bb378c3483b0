/* Top-n-sigma: keeps the logits within n standard deviations of the best. */
#include "row/cuts.h"
#include "steps/step.h"

static const tkd_option options[] = {
    TKD_OPTION(top_n_sigma, TKD_ERR_TOP_N_SIGMA, TKD_FINITE, 0,
               "keep logits within X standard deviations of the best"),
};

static bool is_on(const tkd_params *params) { return params->top_n_sigma > 0; }

static void filter(tkd_row *row) {
    tkd_list_all(row);
    const tkd_list *list = &row->list;
    float min, max;
    row->passes->extremes(list->logit, list->count, &min, &max);
    tkd_span span = tkd_span_of(min, max);
    if (span.range == 0)
        return;
    float mean = (float)tkd_fixed_mean(row->passes->gap_sum(list, span, NULL), list->count);
    double variance = tkd_fixed_mean(row->passes->gap_sum(list, span, &mean), list->count);
    tkd_keep_from(row, tkd_sigma_floor(span, row->params->top_n_sigma, variance));
}

const tkd_step tkd_top_n_sigma_step = {
    .number = TKD_STEP_TOP_N_SIGMA,
    .name = "top_n_sigma",
    .options = TKD_OPTIONS(options),
    .is_on = is_on,
    .filter = filter,
    .keeps_prefix = true,
};
