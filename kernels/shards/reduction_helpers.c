#include "reduction_helpers.h"

#include "row/cuts.h"

void tkd_start_slice(tkd_row *row, const tkd_own_slice *slice) {
    tkd_start_row(row, slice->view);
    tkd_set_temperature(row, slice->distribution->scale.temperature);
}

bool tkd_start_slice_from(tkd_row *row, const tkd_own_slice *slice, float floor) {
    if (!(floor <= slice->view->max))
        return false;
    tkd_start_slice(row, slice);
    tkd_keep_from(row, floor);
    tkd_finish_slice(row, slice);
    return true;
}

uint64_t tkd_weigh_in_row(tkd_row *row, const tkd_own_slice *slice) {
    tkd_list_all(row);
    tkd_finish_slice(row, slice);
    tkd_set_max(row, slice->distribution->scale.max);
    return tkd_weigh(row);
}

uint64_t tkd_slice_total(const tkd_own_slice *slice, uint64_t *surprisal) {
    tkd_row row;
    tkd_start_slice(&row, slice);
    bool lists = tkd_is_listed(&row) || tkd_view_is_sparse(slice->view);
    uint64_t total = lists ? tkd_weigh_in_row(&row, slice)
                           : tkd_view_weight(slice->view, slice->distribution->scale, surprisal);
    if (lists && surprisal)
        *surprisal = tkd_row_surprisal(&row);
    if (total > (uint64_t)slice->view->request->vocab << TKD_WEIGHT_BITS)
        slice->to->status = TKD_ERR_CHANGED;
    return total;
}

static bool has_inputs(const tkd_shard_state *state, const tkd_distribution *distribution) {
    return distribution == &state->edited && tkd_sends_inputs(state);
}

void tkd_put_token(const tkd_own_slice *slice, int32_t id, float logit) {
    const tkd_request *request = slice->view->request;
    if (!(logit >= -FLT_MAX && logit <= slice->view->max))
        slice->to->status = TKD_ERR_CHANGED;
    tkd_put(slice->to, (uint32_t)request->first_id + (uint32_t)id);
    tkd_put_float(slice->to, logit);
    if (has_inputs(slice->state, slice->distribution))
        tkd_put_float(slice->to, tkd_load_logit(request->logits, request->dtype, (size_t)id));
}

void tkd_finish_slice(const tkd_row *row, const tkd_own_slice *slice) {
    if (row->changed)
        slice->to->status = TKD_ERR_CHANGED;
}

tkd_token tkd_take_token(const tkd_merged_slice *slice) {
    uint32_t id = tkd_take(slice->from);
    float logit = tkd_take_float(slice->from);
    float input = has_inputs(slice->state, slice->distribution) ? tkd_take_float(slice->from) : 0;
    bool is_possible =
        id - slice->first_id < slice->count && logit >= -FLT_MAX && logit <= slice->max;
    return tkd_require(slice->from, is_possible, TKD_ERR_MESSAGE)
               ? (tkd_token){(int32_t)id, logit, input}
               : (tkd_token){-1, 0, 0};
}

void tkd_take_tokens(const tkd_merged_slice *slice) {
    tkd_tokens *listed = &slice->distribution->listed;
    size_t count = tkd_take_at_most(slice->from, tkd_min_size(slice->count, slice->from->left));
    if (!tkd_require(slice->from, tkd_make_room_for_tokens(listed, count), TKD_ERR_MEMORY))
        return;
    for (int32_t previous = -1; count; count--) {
        tkd_token token = tkd_take_token(slice);
        if (!tkd_require(slice->from, token.id > previous, TKD_ERR_MESSAGE))
            return;
        tkd_set_token(listed, listed->count++, token);
        previous = token.id;
    }
}

void tkd_take_slice_weight(const tkd_merged_slice *slice) {
    tkd_shard_state *state = slice->state;
    tkd_slice_weight own = {slice->first_id, tkd_take_weight(slice->from, slice->count)};
    bool has_room = tkd_make_room(&state->slice_weights, state->slice_count + 1, sizeof own);
    if (tkd_require(slice->from, has_room, TKD_ERR_MEMORY))
        ((tkd_slice_weight *)state->slice_weights.data)[state->slice_count++] = own;
}
