/* XTC ("exclude top choices"): at random, removes all but the last of the likely tokens. */
#include "math/random.h"
#include "row/cuts.h"
#include "steps/step.h"

static const tkd_option options[] = {
    TKD_OPTION(xtc_probability, TKD_ERR_XTC, TKD_ZERO_TO_ONE, 0,
               "how often to remove the likely tokens but the last"),
    TKD_OPTION(xtc_threshold, TKD_ERR_XTC, TKD_ZERO_TO_ONE, 0.1,
               "the probability that counts as likely"),
};

static bool is_on(const tkd_params *params) {
    return params->xtc_probability > 0 && params->xtc_threshold <= 0.5 &&
           tkd_random(params, TKD_RANDOM_XTC) < params->xtc_probability;
}

/* With min_keep, the candidates must be counted. */
static bool can_stay_a_view(const tkd_row *row, size_t likely) {
    return !tkd_is_listed(row) && row->spare_view && tkd_min_keep(row->params) == 1 &&
           likely <= row->view->blocks.blocks / 8 + 2;
}

static void filter(tkd_row *row) {
    double weight = tkd_weight_of_probability(row, row->params->xtc_threshold);
    if (weight < 1) /* the last of the likely tokens would have weight 0 */
        tkd_keep_reaching(row, 1, 1, false);
    tkd_row best = tkd_preview(row, tkd_floor_of_weight(row->scale, weight));
    size_t likely = tkd_count_reaching(&best, weight);
    if (likely < 2)
        return;
    tkd_cut cut = tkd_select_in(&best, tkd_by_rank(&best.list), likely - 1).cut;
    if (can_stay_a_view(row, likely)) {
        tkd_order order = tkd_by_rank(&best.list);
        float last = tkd_select_in(&best, order, likely).cut.key;
        tkd_keep(&best, &order, cut, false);
        tkd_remove_from_view(row, (tkd_ids){best.list.id, best.list.count}, last);
        return;
    }
    tkd_list_all(row);
    if (row->list.count < likely - 1 + tkd_min_keep(row->params))
        return;
    tkd_order order = tkd_by_rank(&row->list);
    tkd_keep(row, &order, cut, true);
    tkd_find_max(row);
}

const tkd_step tkd_xtc_step = {
    .number = TKD_STEP_XTC,
    .name = "xtc",
    .options = TKD_OPTIONS(options),
    .status = TKD_ERR_XTC,
    .message = "xtc_probability and xtc_threshold must be in [0, 1]",
    .is_on = is_on,
    .filter = filter,
    .wants_rough_sums = tkd_always,
};
