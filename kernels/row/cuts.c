#include "row/cuts.h"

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
