/* Mirostat 2: keeps the tokens of at most mu bits of surprisal, and steers mu towards tau. */
#include "row/cuts.h"
#include "steps/step.h"

static const tkd_option options[] = {
    TKD_OPTION(mirostat_tau, TKD_ERR_MIROSTAT, TKD_FINITE_FROM(0), 0,
               "Mirostat's target, in bits of surprisal"),
    TKD_OPTION(mirostat_eta, TKD_ERR_MIROSTAT, TKD_FINITE_FROM(0), 0.1, "its learning rate"),
    TKD_OPTION(mirostat_mu, TKD_ERR_MIROSTAT, TKD_FINITE, 0,
               "its state; 0 starts at twice the target"),
};

static bool is_on(const tkd_params *params) { return params->mirostat_tau > 0; }

static void filter(tkd_row *row) {
    /* Above 0 even where the share underflows, so that a weight of 0 never passes. */
    double weight = fmax(tkd_mirostat_share(row->params) * (double)tkd_total_weight(row), 1);
    tkd_keep_reaching(row, weight, 1, false);
}

static void learn(tkd_row *row, const tkd_outputs *outputs) {
    for (uint32_t draw = 0; outputs->mirostat_mu && draw < outputs->draws; draw++) {
        uint64_t total = tkd_weigh(row);
        float weight = row->list.weight[tkd_position_of(&row->list, outputs->tokens[draw])];
        outputs->mirostat_mu[draw] = tkd_mirostat_update(row->params, weight, total);
    }
}

const tkd_step tkd_mirostat_step = {
    .options = TKD_OPTIONS(options),
    .status = TKD_ERR_MIROSTAT,
    .message =
        "mirostat_tau and mirostat_eta must be finite and at least 0, and mirostat_mu finite",
    .is_on = is_on,
    .filter = filter,
    .keeps_prefix = true,
    .learn = learn,
};
