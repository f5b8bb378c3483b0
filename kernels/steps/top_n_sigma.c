/* Top-n-sigma: keeps the logits within n standard deviations of the best. */
#include "steps/samplers.h"

void tkd_top_n_sigma(tkd_row *row) {
    if (row->params->top_n_sigma <= 0)
        return;
    tkd_list_all(row);
    const tkd_list *list = &row->list;
    float min, max;
    row->passes->extremes(list->logit, list->count, &min, &max);
    tkd_span span = tkd_span_of(min, max);
    if (span.range == 0)
        return;
    float mean = (float)tkd_fixed_mean(row->passes->gap_sum(list, span, NULL), list->count);
    double variance = tkd_fixed_mean(row->passes->gap_sum(list, span, &mean), list->count);
    tkd_list_from(row, tkd_sigma_floor(span, row->params->top_n_sigma, variance));
}
