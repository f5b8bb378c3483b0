/* Top-p: keeps the nucleus, the fewest best tokens that hold a given fraction of the weight. */
#include "row/cuts.h"
#include "steps/nucleus.h"
#include "steps/step.h"

static const tkd_option options[] = {
    TKD_OPTION(top_p, TKD_ERR_TOP_P, TKD_ZERO_TO_ONE, 1,
               "keep the best tokens that hold X of the mass"),
};

static bool is_on(const tkd_params *params) { return params->top_p < 1; }

static void filter(tkd_row *row) {
    tkd_prefix nucleus = tkd_find_nucleus(row);
    if (nucleus.amount.count < tkd_min_keep(row->params)) {
        tkd_keep_best(row, tkd_min_keep(row->params), false);
        return;
    }
    tkd_order order = tkd_by_rank(&row->list);
    tkd_keep(row, &order, nucleus.cut, false);
}

const tkd_step tkd_top_p_step = {
    .number = TKD_STEP_TOP_P,
    .name = "top_p",
    .options = TKD_OPTIONS(options),
    .is_on = is_on,
    .filter = filter,
    .keeps_prefix = true,
    .wants_rough_sums = tkd_always,
};
