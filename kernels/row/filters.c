/* Temperature, top-k, top-p and min-p. */
#include "row/row.h"
#include "steps/samplers.h"

void tkd_temperature(tkd_row *row) {
    float temperature = tkd_row_temperature(row);
    if (temperature == 0) {
        tkd_keep_best(row, 1, false);
    } else if (temperature != row->scale.temperature) {
        row->scale.temperature = temperature;
        row->weighed = false;
    }
}

void tkd_top_k(tkd_row *row) {
    const tkd_params *params = row->params;
    if (params->top_k > 0)
        tkd_keep_best(row, tkd_top_k_count(params), tkd_rule(params, TKD_RULE_TOP_K_KEEPS_TIES));
}

void tkd_top_p(tkd_row *row) {
    const tkd_params *params = row->params;
    if (params->top_p == 1)
        return;
    tkd_prefix nucleus;
    if (row->listed || !tkd_find_nucleus(row, &nucleus)) {
        bool exceed = tkd_rule(params, TKD_RULE_TOP_P_EXCEEDS);
        uint64_t target = tkd_share_target(params->top_p, tkd_weigh(row), exceed);
        nucleus = tkd_select(row, tkd_by_rank(row, true), target);
    }
    if (nucleus.amount.count < tkd_min_keep(params)) {
        tkd_keep_best(row, tkd_min_keep(params), false);
        return;
    }
    tkd_order order = tkd_by_rank(row, false);
    tkd_keep(row, &order, nucleus.cut, false);
}

void tkd_min_p(tkd_row *row) {
    if (row->params->min_p > 0)
        tkd_keep_reaching(row, row->params->min_p * TKD_BEST_WEIGHT, tkd_min_keep(row->params),
                          false);
}
