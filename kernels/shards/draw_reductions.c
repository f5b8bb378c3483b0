/* Draws that the slices make themselves, where the survivors are too many to send. */
#include "driver/draw.h"
#include "reduction_helpers.h"
#include "row/winner.h"

/* Makes the slice's survivors of the state's cut the candidates. False if the slice has none. */
static bool start_survivors(tkd_row *row, const tkd_own_slice *slice) {
    const tkd_shard_state *state = slice->state;
    if (state->cut_logit == -INFINITY) {
        tkd_start_slice(row, slice);
        return true;
    }
    if (!tkd_start_slice_from(row, slice, state->cut_logit))
        return false;
    int32_t last = state->cut_id - (int32_t)slice->view->request->first_id;
    tkd_order order = tkd_by_rank(&row->list), up_to_last = order;
    up_to_last.count = tkd_position_from(&row->list, last + 1);
    tkd_tally early = row->passes->tally(&up_to_last, state->cut_logit);
    tkd_cut cut = {state->cut_logit, early.at_least.count - early.above.count};
    if (!cut.ties && slice->view->max == cut.key)
        return false;
    tkd_keep(row, &order, cut, false);
    tkd_finish_slice(row, slice);
    return true;
}

/* ---- The Gumbel draw: the slice's winner of each draw, or nothing. ---- */

static void write_winners(const tkd_own_slice *slice) {
    uint32_t draws = slice->state->outputs.draws;
    int32_t winners[TKD_MOST_REMOTE_DRAWS];
    tkd_row row;
    if (!start_survivors(&row, slice))
        return;
    if (!tkd_find_winners(&row, draws, winners)) {
        slice->to->status = TKD_ERR_CHANGED;
        return;
    }
    for (uint32_t draw = 0; draw < draws; draw++)
        tkd_put_token(slice, winners[draw], tkd_candidate_logit(&row, winners[draw]));
}

static bool beats(const tkd_merged_slice *slice, uint32_t draw, tkd_token token, tkd_token other) {
    tkd_noise noise = tkd_noise_of(&slice->state->params, draw);
    float temperature = slice->distribution->scale.temperature;
    return tkd_key_beats(tkd_key_of_token(noise, token.id, token.logit, temperature),
                         tkd_key_of_token(noise, other.id, other.logit, temperature));
}

static void merge_winners(const tkd_merged_slice *slice) {
    tkd_drawn *drawn = slice->state->drawn.data;
    uint32_t draws = slice->from->left ? slice->state->outputs.draws : 0;
    for (uint32_t draw = 0; draw < draws; draw++) {
        tkd_token token = tkd_take_token(slice);
        if (drawn[draw].token.id < 0 || beats(slice, draw, token, drawn[draw].token))
            drawn[draw].token = token;
    }
}

const tkd_reduction tkd_reduce_winners = {write_winners, merge_winners};

/* ---- The inverse CDF: the token at each point that the slice owns. ---- */

static void write_points(const tkd_own_slice *slice) {
    const tkd_drawn *drawn = slice->state->drawn.data;
    tkd_row row;
    uint64_t total = 0;
    for (uint32_t draw = 0; draw < slice->state->outputs.draws; draw++) {
        if (drawn[draw].owner != slice->view->request->first_id)
            continue;
        if (!total && start_survivors(&row, slice))
            total = tkd_weigh_in_row(&row, slice);
        if (drawn[draw].point >= total) {
            slice->to->status = TKD_ERR_CHANGED;
            return;
        }
        size_t position = tkd_position_at(&row, drawn[draw].point);
        tkd_put_token(slice, row.list.id[position], row.list.logit[position]);
    }
}

static void merge_points(const tkd_merged_slice *slice) {
    tkd_drawn *drawn = slice->state->drawn.data;
    for (uint32_t draw = 0; draw < slice->state->outputs.draws; draw++)
        if (drawn[draw].owner == slice->first_id)
            drawn[draw].token = tkd_take_token(slice);
}

const tkd_reduction tkd_reduce_points = {write_points, merge_points};
