#include "row/ranking.h"

#include "row/sort.h"

tkd_ranking tkd_rank_best(tkd_row *row, size_t count) {
    tkd_list_best(row, count, false);
    tkd_order order = tkd_by_rank(&row->list);
    tkd_cut cut = {-INFINITY, 0};
    if (count < order.count)
        cut = tkd_select_in(row, order, count).cut;
    count = tkd_min_size(count, order.count);
    int32_t *positions = row->scratch->ranking;
    row->passes->find(&order, cut, positions);
    tkd_sort(row->scratch, row->list.logit, positions, count);
    return (tkd_ranking){positions, count};
}

size_t tkd_best_logits(const tkd_row *row, size_t count, float *logits) {
    tkd_row trial = *row; /* a row that is still a view has no list to lose */
    tkd_ranking best = tkd_rank_best(&trial, count);
    for (size_t i = 0; i < best.count; i++)
        logits[i] = trial.list.logit[best.positions[i]];
    return best.count;
}

int32_t tkd_count_rank(const tkd_row *row, int32_t id, bool counts_ties) {
    size_t position = tkd_position_of(&row->list, id);
    if (position == row->list.count)
        return 0;
    float logit = row->list.logit[position];
    tkd_order order = tkd_by_rank(&row->list);
    tkd_tally all = row->passes->tally(&order, logit);
    if (counts_ties || all.at_least.count == all.above.count + 1)
        return (int32_t)all.at_least.count;
    order.count = position;
    tkd_tally earlier = row->passes->tally(&order, logit);
    return (int32_t)(all.above.count + earlier.at_least.count - earlier.above.count + 1);
}

int32_t tkd_look_up_rank(const tkd_row *row, tkd_ranking all, int32_t id, bool counts_ties) {
    const float *logits = row->list.logit;
    size_t position = tkd_position_of(&row->list, id), low = 0, high = all.count;
    if (position == row->list.count)
        return 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int32_t other = all.positions[middle];
        bool is_later = counts_ties ? logits[other] < logits[position]
                                    : tkd_sorts_before(logits, (int32_t)position, other);
        if (is_later)
            high = middle;
        else
            low = middle + 1;
    }
    return (int32_t)low;
}
