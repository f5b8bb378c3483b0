/* Top-n-sigma: keeps the logits within n standard deviations of the best. */
#include "row/cuts.h"
#include "steps/step.h"

static const tkd_option options[] = {
    TKD_OPTION(top_n_sigma, TKD_ERR_TOP_N_SIGMA, TKD_FINITE, 0,
               "keep logits within X standard deviations of the best"),
};

static bool is_on(const tkd_params *params) { return params->top_n_sigma > 0; }

/* How far the deviation that `filter` works out can be from the true one, as a fraction of the
 * range. With r = 2^-24, rounding moves a gap by 2 r, their mean by 3 r, a deviation by r more, and
 * the root of its square by r / 2. Truncating the squares moves the result by at most 2^-20. */
#define GAPS_ERROR 1.5e-6
/* Within this, no square overflows, and those that underflow are far below GAPS_ERROR. */
#define WIDEST_RANGE 1e10

/* The nearer the centre is to the mean, the less the moments cancel. */
static float usual_logit(const tkd_view *view) {
    for (uint32_t i = 0; i < 8; i++) {
        float logit = tkd_view_logit(view, (int32_t)tkd_spread(i, view->request->vocab));
        if (logit > -INFINITY && logit <= view->max)
            return logit;
    }
    return view->max;
}

static float floor_at(const tkd_row *row, double deviation) {
    tkd_span unit = {.max = row->scale.max, .range = 1, .factor = 1};
    return tkd_sigma_floor(unit, row->params->top_n_sigma, deviation * deviation);
}

/* The floor only falls as the deviation grows. So if no token lies between the floors of a bracket
 * on the deviation, either serves. The variance errs by that fraction of the mean square which is
 * the moments' error, and by twice as much through the mean's square. */
static bool cut_view(tkd_row *row) {
    float centre = usual_logit(row->view);
    tkd_moments sums = row->passes->moments(&row->view->blocks, centre);
    double range = (double)row->scale.max - centre - sums.lowest;
    double mean = sums.sum / (double)sums.count, mean_square = sums.squares / (double)sums.count;
    if (!(range > 1 / WIDEST_RANGE && range < WIDEST_RANGE && mean_square < INFINITY))
        return false;
    double variance = mean_square - mean * mean, doubt = 3.1 * TKD_MOMENTS_ERROR * mean_square;
    double least = sqrt(fmax(variance - doubt, 0)) - GAPS_ERROR * range;
    double most = sqrt(fmax(variance + doubt, 0)) + GAPS_ERROR * range;

    tkd_row cut = tkd_preview(row, floor_at(row, most));
    tkd_order order = tkd_by_rank(&cut.list);
    if (row->passes->tally(&order, floor_at(row, fmax(least, 0))).at_least.count < order.count)
        return false;
    *row = cut;
    return true;
}

static void filter(tkd_row *row) {
    if (!tkd_is_listed(row) && cut_view(row))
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
