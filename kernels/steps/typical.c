/* Locally typical sampling: keeps the tokens whose -log p is nearest the entropy. That distance is
 * proportional to the distance of the logit from the distribution's mean logit. */
#include "steps/step.h"

static const tkd_option options[] = {
    TKD_OPTION(typical_p, TKD_ERR_TYPICAL_P, TKD_ZERO_TO_ONE, 1,
               "keep the most typical tokens that hold X of the mass"),
};

static bool is_on(const tkd_params *params) { return params->typical_p < 1; }

static void filter(tkd_row *row) {
    const tkd_params *params = row->params;
    uint64_t total = tkd_weigh(row);
    tkd_order order = tkd_weighted_by_rank(&row->list);
    order.by_distance = order.uneven_ties = true;
    order.origin = row->scale.max;
    order.offset =
        tkd_typical_offset(row->scale, total, row->passes->surprisal(&row->list, row->scale));

    bool exceed = tkd_rule(params, TKD_RULE_TYPICAL_EXCEEDS);
    tkd_prefix nearest =
        tkd_select_in(row, order, tkd_share_target(params->typical_p, total, exceed));
    tkd_cut cut = {nearest.cut.key, TKD_ALL_TIES};
    size_t at_least = tkd_min_size(tkd_min_keep(params), order.count);
    if (nearest.count_with_ties < at_least) {
        order.weights = NULL;
        cut = tkd_select_in(row, order, at_least).cut;
    }
    tkd_keep(row, &order, cut, false);
    tkd_find_max(row);
}

const tkd_step tkd_typical_step = {
    .number = TKD_STEP_TYPICAL,
    .name = "typical",
    .options = TKD_OPTIONS(options),
    .is_on = is_on,
    .filter = filter,
};
