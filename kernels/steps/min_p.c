/* Min-p: keeps the tokens whose probability is at least a given fraction of the best token's. */
#include "row/cuts.h"
#include "steps/step.h"

static const tkd_option options[] = {
    TKD_OPTION(min_p, TKD_ERR_MIN_P, TKD_ZERO_TO_ONE, 0,
               "keep tokens at least X times as likely as the best"),
};

static bool is_on(const tkd_params *params) { return params->min_p > 0; }

static void filter(tkd_row *row) {
    tkd_keep_reaching(row, row->params->min_p * TKD_BEST_WEIGHT, tkd_min_keep(row->params), false);
}

static float floor_of(const tkd_row *row) {
    return tkd_floor_of_weight(row->scale, row->params->min_p * TKD_BEST_WEIGHT);
}

const tkd_step tkd_min_p_step = {
    .number = TKD_STEP_MIN_P,
    .name = "min_p",
    .options = TKD_OPTIONS(options),
    .is_on = is_on,
    .filter = filter,
    .keeps_prefix = true,
    .floor = floor_of,
};
