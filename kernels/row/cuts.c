#include "row/cuts.h"

#include "row/bracket.h"

void tkd_keep_from(tkd_row *row, float floor) {
    if (!tkd_is_listed(row)) {
        tkd_list_from_view(row, floor);
        return;
    }
    tkd_order order = tkd_by_rank(&row->list);
    tkd_keep(row, &order, (tkd_cut){floor, TKD_ALL_TIES}, false);
}

void tkd_keep_best(tkd_row *row, size_t count, bool with_ties) {
    if (count >= row->view->request->vocab)
        return;
    tkd_list_best(row, count, with_ties);
    if (count >= row->list.count)
        return;
    tkd_order order = tkd_by_rank(&row->list);
    tkd_cut cut = count == 1 ? (tkd_cut){row->scale.max, 1} : tkd_select_in(row, order, count).cut;
    if (with_ties)
        cut.ties = TKD_ALL_TIES;
    tkd_keep(row, &order, cut, false);
}

static tkd_order by_weight(const tkd_row *row) {
    return (tkd_order){.values = row->list.weight, .count = row->list.count};
}

/* The float that a weight reaches exactly when it reaches `weight`. */
static float round_up(double weight) {
    float rounded = (float)fmin(weight, FLT_MAX);
    return rounded < weight ? nextafterf(rounded, INFINITY) : rounded;
}

size_t tkd_count_reaching(tkd_row *row, double weight) {
    tkd_weigh(row);
    tkd_order order = by_weight(row);
    return row->passes->tally(&order, round_up(weight)).at_least.count;
}

/* Weights never rise along the ranks, so either way a prefix is kept. */
void tkd_keep_reaching(tkd_row *row, double weight, size_t at_least, bool with_ties) {
    if (!tkd_is_listed(row))
        tkd_list_from_view(row, fminf(tkd_floor_of_weight(row->scale, weight),
                                      tkd_floor_of_best(row->view, at_least)));
    if (tkd_count_reaching(row, weight) < at_least) {
        tkd_keep_best(row, at_least, with_ties);
        return;
    }
    tkd_order order = by_weight(row);
    tkd_keep(row, &order, (tkd_cut){round_up(weight), TKD_ALL_TIES}, false);
}

/* The threshold only rises with the total. So if no token lies between those of the bracket's ends,
 * the lower serves for the exact one. A threshold below 1 has a meaning of its own to some steps.
 */
static bool is_settled(tkd_row *row, double probability, tkd_bracket total, double *weight) {
    *weight = probability * (double)total.low;
    if (*weight < 1)
        return false;
    tkd_row best = tkd_preview(row, tkd_floor_of_weight(row->scale, *weight));
    return tkd_count_reaching(&best, *weight) ==
           tkd_count_reaching(&best, probability * (double)total.high);
}

double tkd_weight_of_probability(tkd_row *row, double probability) {
    /* Below this, so many tokens may pass that listing them twice costs more than the exact pass.
     */
    const double least_probability = 1e-5;
    double weight;
    float floor;
    if (!tkd_is_listed(row) && !row->view_is_weighed && probability >= least_probability &&
        tkd_can_estimate(row->scale.temperature)) {
        if (tkd_floor_for_rough(row->view, row->scale, &floor)) {
            tkd_row best = tkd_preview(row, floor);
            tkd_bracket total = tkd_rough_total(row->view, &best.list, tkd_weigh(&best));
            if (is_settled(row, probability, total, &weight))
                return weight;
        }
        tkd_estimate_finely(row->view, row->scale, INFINITY);
        tkd_bracket total = tkd_bracket_of(row->view, TKD_FINE, 0, tkd_segments(row->view));
        if (is_settled(row, probability, total, &weight))
            return weight;
    }
    return probability * (double)tkd_total_weight(row);
}
