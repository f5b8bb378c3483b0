/* Locally typical sampling: keeps the tokens whose -log p is nearest the entropy. That distance is
 * proportional to the distance of the logit from the distribution's mean logit. */
#include "steps/step.h"

static const tkd_option options[] = {
    TKD_OPTION(typical_p, TKD_ERR_TYPICAL_P, TKD_ZERO_TO_ONE, 1,
               "keep the most typical tokens that hold X of the mass"),
};

static bool is_on(const tkd_params *params) { return params->typical_p < 1; }

static tkd_order by_distance(const tkd_row *row, float offset) {
    tkd_order order = tkd_weighted_by_rank(&row->list);
    order.by_distance = order.uneven_ties = true;
    order.origin = row->scale.max;
    order.offset = offset;
    return order;
}

/* Lists only the best few tokens, if enough of them are nearer the mean logit than any unlisted
 * token can be. Otherwise it lists all. */
static void list_enough(tkd_row *row, float offset, uint64_t target) {
    float floor = tkd_floor_of_best(row->view, row->view->blocks.blocks / 4 + 1);
    float distance_below = floor - row->scale.max - offset; /* as the passes compute it */
    if (distance_below < 0) {
        tkd_list_from_view(row, floor);
        tkd_weigh(row);
        tkd_order order = by_distance(row, offset);
        tkd_amount nearer = row->passes->tally(&order, distance_below).above;
        if (floor == -FLT_MAX ||
            (nearer.weight >= target && nearer.count >= tkd_min_keep(row->params)))
            return;
    }
    tkd_list_from_view(row, -FLT_MAX);
}

static void filter(tkd_row *row) {
    const tkd_params *params = row->params;
    uint64_t surprisal = tkd_row_surprisal(row), total = row->total;
    float offset = tkd_typical_offset(row->scale, total, surprisal);
    bool exceed = tkd_rule(params, TKD_RULE_TYPICAL_EXCEEDS);
    uint64_t target = tkd_fraction_target(params->typical_p, total, exceed);
    if (!tkd_is_listed(row))
        list_enough(row, offset, target);
    /* Only if the logits have changed can the list weigh less than the target. */
    uint64_t listed = tkd_weigh(row);
    row->changed |= listed < target;

    tkd_order order = by_distance(row, offset);
    tkd_prefix nearest = tkd_select_in(row, order, listed < target ? listed : target);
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
