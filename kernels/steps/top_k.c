/* Top-k: keeps the best k. */
#include "row/cuts.h"
#include "steps/step.h"

static const tkd_option options[] = {
    TKD_OPTION(top_k, TKD_ERR_TOP_K, TKD_RANGE(INT32_MIN, INT32_MAX, "an integer"), 0,
               "keep the best N"),
};

static bool is_on(const tkd_params *params) { return params->top_k > 0; }

static tkd_best reads_best(const tkd_params *params) {
    return (tkd_best){tkd_top_k_count(params), tkd_rule(params, TKD_RULE_TOP_K_KEEPS_TIES)};
}

static void filter(tkd_row *row) {
    tkd_best best = reads_best(row->params);
    tkd_keep_best(row, best.count, best.with_ties);
}

static float floor_of(const tkd_row *row) {
    return tkd_floor_of_best(row->view, tkd_top_k_count(row->params));
}

const tkd_step tkd_top_k_step = {
    .number = TKD_STEP_TOP_K,
    .name = "top_k",
    .options = TKD_OPTIONS(options),
    .is_on = is_on,
    .filter = filter,
    .keeps_prefix = true,
    .floor = floor_of,
    .reads_best = reads_best,
};
