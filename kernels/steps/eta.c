/* Eta sampling: epsilon sampling with a cutoff that falls as the entropy rises. */
#include "steps/samplers.h"

void tkd_eta(tkd_row *row) {
    if (row->params->eta_cutoff == 0)
        return;
    double share = tkd_eta_share(row->params->eta_cutoff, tkd_row_entropy(row));
    tkd_keep_reaching(row, share * (double)tkd_weigh(row), tkd_min_keep(row->params), true);
}
