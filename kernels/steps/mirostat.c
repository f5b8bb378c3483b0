/* Mirostat 2: keeps the tokens of at most mu bits of surprisal, and steers mu towards tau. */
#include "steps/samplers.h"

void tkd_mirostat(tkd_row *row) {
    if (row->params->mirostat_tau == 0)
        return;
    /* Above 0 even where the share underflows, so that a weight of 0 never passes. */
    double weight = fmax(tkd_mirostat_share(row->params) * (double)tkd_total_weight(row), 1);
    tkd_keep_reaching(row, weight, 1, false);
}

void tkd_mirostat_learn(tkd_row *row, const tkd_outputs *outputs) {
    if (row->params->mirostat_tau == 0 || !outputs->mirostat_mu)
        return;
    uint64_t total = tkd_weigh(row);
    for (uint32_t draw = 0; draw < outputs->draws; draw++) {
        float weight = row->list.weight[tkd_position_of(&row->list, outputs->tokens[draw])];
        outputs->mirostat_mu[draw] = tkd_mirostat_update(row->params, weight, total);
    }
}
