#include "row/row.h"

static void fall_back_to(tkd_row *row, tkd_stage stage) {
    row->stage = stage < row->stage ? stage : row->stage;
}

void tkd_start_row(tkd_row *row, const tkd_view *view) {
    *row = (tkd_row){.view = view,
                     .params = view->request->params,
                     .passes = view->request->passes,
                     .scratch = view->scratch,
                     .scale = {view->max, 1},
                     .list = view->scratch->candidates};
    if (view->is_short || view->shares_infinities)
        tkd_list_all(row);
}

float tkd_candidate_logit(const tkd_row *row, int32_t id) {
    return tkd_is_listed(row) ? tkd_listed_logit(&row->list, id) : tkd_view_logit(row->view, id);
}

void tkd_set_temperature(tkd_row *row, float temperature) {
    if (temperature != row->scale.temperature)
        fall_back_to(row, TKD_LISTED);
    row->scale.temperature = temperature;
}

void tkd_list_from_view(tkd_row *row, float floor) {
    row->stage = TKD_LISTED;
    if (tkd_view_gather(row->view, floor, &row->list))
        return;
    /* Every step counts on the maximum being there. They run on a stand-in, and the row fails. */
    row->changed = true;
    row->list.logit[0] = row->scale.max;
    row->list.id[0] = 0;
    row->list.count = 1;
}

void tkd_list_all(tkd_row *row) {
    if (!tkd_is_listed(row))
        tkd_list_from_view(row, -FLT_MAX);
}

void tkd_keep(tkd_row *row, const tkd_order *order, tkd_cut cut, bool outside) {
    row->passes->keep(&row->list, order, cut, outside);
    fall_back_to(row, TKD_WEIGHED);
}

void tkd_find_max(tkd_row *row) {
    float min, max;
    row->passes->extremes(row->list.logit, row->list.count, &min, &max);
    if (max != row->scale.max)
        fall_back_to(row, TKD_LISTED);
    row->scale.max = max;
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

uint64_t tkd_total_weight(tkd_row *row) {
    return tkd_is_listed(row) ? tkd_weigh(row) : tkd_view_weight(row->view, row->scale);
}

double tkd_row_entropy(tkd_row *row) {
    uint64_t total = tkd_weigh(row);
    return tkd_entropy(total, row->passes->surprisal(&row->list, row->scale));
}

uint64_t tkd_take_up_weights(tkd_row *row) {
    fall_back_to(row, TKD_WEIGHED);
    if (tkd_weigh(row) == 0)
        fall_back_to(row, TKD_LISTED);
    return tkd_weigh(row);
}

void tkd_take_up_logits(tkd_row *row) {
    row->former_scale = row->scale;
    row->former_total = row->total;
    row->scale.temperature = 1;
    fall_back_to(row, TKD_LISTED);
    tkd_find_max(row);
}

float tkd_former_probability(const tkd_row *row, int32_t id) {
    /* Only a logit that has changed since the scan can be above the maximum. */
    float logit = fminf(tkd_view_logit(row->view, id), row->former_scale.max);
    return tkd_probability((float)tkd_weight(row->former_scale, logit), row->former_total);
}
