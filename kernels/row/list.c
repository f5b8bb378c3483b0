/* Making the list of survivors, weighing it and shortening it. */
#include "row/row.h"

/* A logit that at least `count` tokens reach, unless fewer are finite. Disjoint groups of blocks
 * each hold their maximum, so the count-th largest of those maxima will do. */
float tkd_floor_of_best(tkd_row *row, size_t count) {
    const tkd_view *view = &row->view;
    if (count == 1)
        return row->scale.max;
    if (count > view->blocks)
        return -FLT_MAX;
    tkd_order maxima = {.values = view->block_max, .count = view->blocks};
    /* Fewer groups are quicker to select from; more let fewer extra tokens through. */
    size_t groups = (count * 3 / 2 / TKD_MAX_LANES + 1) * TKD_MAX_LANES;
    if (groups < view->blocks) {
        size_t padded = (view->blocks + TKD_MAX_LANES - 1) / TKD_MAX_LANES * TKD_MAX_LANES;
        row->passes->fold(view->block_max, padded, groups, row->scratch.logit);
        maxima = (tkd_order){.values = row->scratch.logit, .count = groups};
    }
    return fmaxf(tkd_select(row, maxima, count).cut.key, -FLT_MAX);
}

/* A logit below which every token weighs less than `weight`. The exponent is at most 28 in size, so
 * its two roundings and SLEEF's error come to under 4e-6 in the log: the margin is far wider, and
 * also covers any libm. tests/test_bounds.c checks it for every float exponent. */
float tkd_floor_of_weight(const tkd_row *row, double weight) {
    double exponent = log(fmax(weight, 1) / TKD_BEST_WEIGHT) - 1e-4;
    double floor = row->scale.max + row->scale.temperature * exponent;
    return floor > -FLT_MAX ? fmaxf(nextafterf((float)floor, -INFINITY), -FLT_MAX) : -FLT_MAX;
}

void tkd_list_from(tkd_row *row, float floor) {
    if (row->listed) {
        tkd_order order = tkd_by_rank(row, false);
        tkd_keep(row, &order, (tkd_cut){floor, TKD_ALL_TIES}, false);
        return;
    }
    /* Every step counts on the list's best logit being the maximum. Another thread can break that
     * by writing to the logits. The steps then run on a stand-in, and the row fails at the end. */
    if (row->passes->gather(&row->view, floor, row->scratch.blocks, &row->list) != row->scale.max) {
        row->changed = true;
        row->list.logit[0] = row->scale.max;
        row->list.id[0] = 0;
        row->list.count = 1;
    }
    row->listed = true;
}

void tkd_list_all(tkd_row *row) {
    if (!row->listed)
        tkd_list_from(row, -FLT_MAX);
}

uint64_t tkd_weigh(tkd_row *row) {
    tkd_list *list = &row->list;
    tkd_list_all(row);
    if (!row->weighed) {
        row->passes->weigh(list->logit, list->count, row->scale, list->weight);
        row->weighed = true;
        row->total = 0;
    }
    if (!row->total)
        row->total = row->passes->sum(list->weight, list->count, row->scratch.running);
    return row->total;
}

/* The exact weight of the whole view, whatever has been listed. scratch.running gets a running sum
 * for each segment, in place of the list's. */
uint64_t tkd_view_weight(tkd_row *row) {
    row->passes->weigh_view(&row->view, row->scale, tkd_floor_of_weight(row, 1),
                            row->scratch.running);
    row->total = 0;
    return row->scratch.running[tkd_segments(row) - 1];
}

/* The weight of the survivors. Unlike tkd_weigh, this makes no list. */
uint64_t tkd_total_weight(tkd_row *row) {
    return row->listed ? tkd_weigh(row) : tkd_view_weight(row);
}

double tkd_row_entropy(tkd_row *row) {
    uint64_t total = tkd_weigh(row);
    return tkd_entropy(total, row->passes->surprisal(&row->list, row->scale));
}

/* The list's count if the token is not on it. */
size_t tkd_position_of(const tkd_list *list, int32_t id) {
    size_t low = 0, high = list->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (list->id[middle] < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low < list->count && list->id[low] == id ? low : list->count;
}

tkd_order tkd_by_rank(const tkd_row *row, bool weighted) {
    const tkd_list *list = &row->list;
    return (tkd_order){
        .values = list->logit, .weights = weighted ? list->weight : NULL, .count = list->count};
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

void tkd_keep(tkd_row *row, const tkd_order *order, tkd_cut cut, bool outside) {
    row->passes->keep(&row->list, order, cut, outside);
    row->total = 0;
}

void tkd_keep_best(tkd_row *row, size_t count, bool with_ties) {
    if (count >= row->request->vocab)
        return;
    if (!row->listed)
        tkd_list_from(row, tkd_floor_of_best(row, count));
    if (count >= row->list.count)
        return;
    tkd_order order = tkd_by_rank(row, false);
    tkd_cut cut = count == 1 ? (tkd_cut){row->scale.max, 1} : tkd_select(row, order, count).cut;
    if (with_ties)
        cut.ties = TKD_ALL_TIES;
    tkd_keep(row, &order, cut, false);
}

/* Keeps the tokens that reach `weight` or, if they are too few, the best `at_least`. Weights never
 * rise along the ranks, so either way a prefix is kept. */
void tkd_keep_reaching(tkd_row *row, double weight, size_t at_least, bool with_ties) {
    if (!row->listed)
        tkd_list_from(row,
                      fminf(tkd_floor_of_weight(row, weight), tkd_floor_of_best(row, at_least)));
    if (tkd_count_reaching(row, weight) < at_least) {
        tkd_keep_best(row, at_least, with_ties);
        return;
    }
    tkd_order order = by_weight(row);
    tkd_keep(row, &order, (tkd_cut){round_up(weight), TKD_ALL_TIES}, false);
}

/* For a step that may have removed the best token: weights are relative to the best survivor. */
void tkd_find_max(tkd_row *row) {
    float min, max;
    row->passes->extremes(row->list.logit, row->list.count, &min, &max);
    row->weighed &= max == row->scale.max;
    row->scale.max = max;
}
