/* Epsilon sampling: keeps the tokens whose probability reaches a fixed cutoff. */
#include "steps/samplers.h"

void tkd_epsilon(tkd_row *row) {
    double cutoff = row->params->epsilon_cutoff;
    if (cutoff > 0)
        tkd_keep_reaching(row, cutoff * (double)tkd_total_weight(row), tkd_min_keep(row->params),
                          true);
}
