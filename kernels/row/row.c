#include "row/row.h"

#include "row/reduced.h"

static void fall_back_to(tkd_row *row, tkd_stage stage) {
    row->stage = stage < row->stage ? stage : row->stage;
}

void tkd_start_row(tkd_row *row, const tkd_view *view) {
    *row = (tkd_row){.view = view,
                     .first_view = view,
                     .params = view->request->params,
                     .passes = view->request->passes,
                     .scratch = view->scratch,
                     .scale = {view->max, 1},
                     .list = view->scratch->candidates};
    if (view->is_short || view->has_infinities)
        tkd_list_all(row);
}

float tkd_candidate_logit(const tkd_row *row, int32_t id) {
    return tkd_is_listed(row) ? tkd_listed_logit(&row->list, id) : tkd_view_logit(row->view, id);
}

void tkd_set_temperature(tkd_row *row, float temperature) {
    if (temperature == row->scale.temperature)
        return;
    fall_back_to(row, TKD_LISTED);
    row->view_is_weighed = false;
    row->scale.temperature = temperature;
}

void tkd_list_one(tkd_row *row, int32_t id, float logit) {
    row->stage = TKD_LISTED;
    row->list.logit[0] = row->scale.max = logit;
    row->list.id[0] = id;
    row->list.count = 1;
}

/* For logits that have changed. Every step counts on the maximum being there, so the steps run on a
 * stand-in, and the row fails. */
static void list_a_stand_in(tkd_row *row) {
    row->changed = true;
    tkd_list_one(row, 0, row->scale.max);
}

static void list_from_view(tkd_row *row, float floor, size_t enough) {
    row->stage = TKD_LISTED;
    row->view_is_weighed = false;
    if (!tkd_view_gather(row->view, floor, enough, &row->list))
        list_a_stand_in(row);
}

void tkd_list_from_view(tkd_row *row, float floor) { list_from_view(row, floor, SIZE_MAX); }

void tkd_list_best(tkd_row *row, size_t count, bool with_ties) {
    if (!tkd_is_listed(row))
        list_from_view(row, tkd_floor_of_best(row->view, count), with_ties ? SIZE_MAX : count);
}

void tkd_list_all(tkd_row *row) {
    if (!tkd_is_listed(row))
        tkd_list_from_view(row, -FLT_MAX);
}

tkd_row tkd_preview(tkd_row *row, float floor) {
    tkd_row preview = *row;
    if (!tkd_is_listed(row))
        tkd_list_from_view(&preview, fminf(floor, row->scale.max));
    row->changed = preview.changed;
    return preview;
}

void tkd_keep(tkd_row *row, const tkd_order *order, tkd_cut cut, bool outside) {
    tkd_list list = row->list;
    list.weight = row->stage >= TKD_WEIGHED ? list.weight : NULL;
    row->passes->keep(&list, order, cut, outside);
    row->list.count = list.count;
    fall_back_to(row, TKD_WEIGHED);
    if (!list.count)
        list_a_stand_in(row);
}

void tkd_remove_from_view(tkd_row *row, tkd_ids removed, float max) {
    tkd_reduce_view(row->spare_view, row->view, removed, max);
    row->view = row->spare_view;
    row->spare_view = NULL;
    row->view_is_weighed = false;
    row->scale.max = max;
}

void tkd_set_max(tkd_row *row, float max) {
    if (max != row->scale.max)
        fall_back_to(row, TKD_LISTED);
    row->scale.max = max;
}

void tkd_find_max(tkd_row *row) {
    float min, max;
    row->passes->extremes(row->list.logit, row->list.count, &min, &max);
    tkd_set_max(row, max);
}

uint64_t tkd_weigh(tkd_row *row) {
    const tkd_list *list = &row->list;
    tkd_list_all(row);
    if (row->stage < TKD_WEIGHED)
        row->passes->weigh(list->logit, list->count, row->scale, list->weight);
    if (row->stage < TKD_SUMMED)
        row->total = row->passes->sum(list->weight, list->count, row->scratch->chunk_ends);
    row->stage = TKD_SUMMED;
    return row->total;
}

/* Weighs the view without listing it. False where it weighs a list instead, and so writes neither
 * `weights` nor `surprisal`. */
static bool weigh_as_view(tkd_row *row, float *weights, uint64_t *surprisal) {
    if (tkd_is_listed(row) || tkd_view_is_sparse(row->view)) {
        tkd_weigh(row);
        return false;
    }
    row->total = weights ? tkd_view_weight_with_tail(row->view, row->scale, weights)
                         : tkd_view_weight(row->view, row->scale, surprisal);
    row->view_is_weighed = true;
    if (row->total < (uint64_t)TKD_BEST_WEIGHT) { /* the best token has gone */
        row->total = (uint64_t)TKD_BEST_WEIGHT;
        row->changed = true;
    }
    return true;
}

bool tkd_weigh_into(tkd_row *row, float *weights) { return weigh_as_view(row, weights, NULL); }

uint64_t tkd_total_weight(tkd_row *row) {
    if (!row->view_is_weighed)
        weigh_as_view(row, NULL, NULL);
    return row->total;
}

uint64_t tkd_row_surprisal(tkd_row *row) {
    uint64_t surprisal = 0;
    return weigh_as_view(row, NULL, &surprisal) ? surprisal
                                                : row->passes->surprisal(&row->list, row->scale);
}

double tkd_row_entropy(tkd_row *row) {
    uint64_t surprisal = tkd_row_surprisal(row);
    return tkd_entropy(row->total, surprisal);
}

uint64_t tkd_commit_weights(tkd_row *row) {
    fall_back_to(row, TKD_WEIGHED);
    if (tkd_weigh(row) == 0)
        fall_back_to(row, TKD_LISTED);
    return tkd_weigh(row);
}

void tkd_commit_logits(tkd_row *row) {
    fall_back_to(row, TKD_LISTED);
    tkd_find_max(row);
}

void tkd_remember_weights(tkd_row *row) {
    row->former_total = tkd_weigh(row);
    memcpy(row->scratch->counters, row->list.weight, row->list.count * sizeof(float));
}

float tkd_former_probability(const tkd_row *row, int32_t id) {
    uint32_t bits = row->scratch->counters[tkd_position_of(&row->list, id)];
    return tkd_probability(tkd_float_of_bits(bits), row->former_total);
}
