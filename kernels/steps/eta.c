/* Eta sampling: epsilon sampling with a cutoff that falls as the entropy rises. */
#include "row/cuts.h"
#include "steps/step.h"

static const tkd_option options[] = {
    TKD_OPTION(eta_cutoff, TKD_ERR_ETA_CUTOFF, TKD_BELOW_ONE, 0,
               "the same, but less as the entropy rises"),
};

static bool is_on(const tkd_params *params) { return params->eta_cutoff > 0; }

static void filter(tkd_row *row) {
    double fraction = tkd_eta_threshold(row->params->eta_cutoff, tkd_row_entropy(row));
    tkd_keep_reaching(row, fraction * (double)tkd_total_weight(row), tkd_min_keep(row->params),
                      true);
}

const tkd_step tkd_eta_step = {
    .number = TKD_STEP_ETA,
    .name = "eta",
    .options = TKD_OPTIONS(options),
    .is_on = is_on,
    .filter = filter,
    .keeps_prefix = true,
};
