/* Epsilon sampling: keeps the tokens whose probability reaches a fixed cutoff. */
#include "row/cuts.h"
#include "steps/step.h"

static const tkd_option options[] = {
    TKD_OPTION(epsilon_cutoff, TKD_ERR_EPSILON_CUTOFF, TKD_BELOW_ONE, 0,
               "keep tokens of at least this probability"),
};

static bool is_on(const tkd_params *params) { return params->epsilon_cutoff > 0; }

static void filter(tkd_row *row) {
    double weight = tkd_weight_of_probability(row, row->params->epsilon_cutoff);
    tkd_keep_reaching(row, weight, tkd_min_keep(row->params), true);
}

const tkd_step tkd_epsilon_step = {
    .number = TKD_STEP_EPSILON,
    .name = "epsilon",
    .options = TKD_OPTIONS(options),
    .is_on = is_on,
    .filter = filter,
    .keeps_prefix = true,
    .wants_rough_sums = tkd_always,
};
