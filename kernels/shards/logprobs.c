/* The first round gives the maximum, and the second the total, the top tokens and the query. Ranks
 * are counted in the round after the draw. */
#include "logprobs.h"

#include "driver/report.h"
#include "driver/run.h"
#include "reduction_helpers.h"
#include "row/ranking.h"

static bool lacks_total(const tkd_shard_state *state) {
    return tkd_wants_total(&state->outputs) && !state->has_total;
}

static bool lacks_ranks(const tkd_shard_state *state) {
    return state->outputs.ranks && state->has_tokens && !state->has_ranks;
}

/* ---- The slice's weight and surprisal, its logits for the query, and its top tokens ---- */

static void write_total(const tkd_own_slice *slice) {
    const tkd_shard_state *state = slice->state;
    const tkd_request *request = slice->view->request;
    uint64_t surprisal = 0;
    tkd_put_weight(slice->to, tkd_slice_total(slice, state->outputs.entropy ? &surprisal : NULL));
    if (state->outputs.entropy)
        tkd_put_weight(slice->to, surprisal);
    for (size_t i = 0; i < state->outputs.query_width; i++) {
        int32_t id = tkd_local_id(request->first_id, state->params.query.ids[i]);
        if (!tkd_is_token(id, request->vocab))
            continue;
        float logit = tkd_view_logit(slice->view, id);
        if (!(logit <= slice->view->max))
            slice->to->status = TKD_ERR_CHANGED;
        tkd_put_float(slice->to, logit);
    }
    if (state->outputs.top_n)
        tkd_reduce_list.write(slice);
}

static void merge_total(const tkd_merged_slice *slice) {
    tkd_shard_state *state = slice->state;
    float *queried = state->queried.data;
    slice->distribution->total += tkd_take_weight(slice->from, slice->count);
    if (state->outputs.entropy)
        slice->distribution->surprisal += tkd_take_weight(slice->from, slice->count);
    for (size_t i = 0; i < state->outputs.query_width; i++)
        if (tkd_is_token(tkd_local_id(slice->first_id, state->params.query.ids[i]), slice->count))
            queried[i] = tkd_take_logit(slice->from);
    if (state->outputs.top_n)
        tkd_reduce_list.merge(slice);
}

/* ---- For each draw, how many of the slice's tokens count towards its rank ---- */

static size_t count_ranked(const tkd_row *row, int32_t id, float logit) {
    tkd_order order = tkd_by_rank(&row->list);
    tkd_tally all = row->passes->tally(&order, logit);
    if (tkd_rule(row->params, TKD_RULE_RANK_COUNTS_TIES) || all.at_least.count == all.above.count)
        return all.at_least.count;
    order.count = tkd_position_from(&row->list, id + 1 - (int32_t)row->view->request->first_id);
    tkd_tally early = row->passes->tally(&order, logit);
    return all.above.count + early.at_least.count - early.above.count;
}

static void write_ranks(const tkd_own_slice *slice) {
    const tkd_shard_state *state = slice->state;
    const tkd_drawn *drawn = state->drawn.data;
    float floor = INFINITY;
    for (uint32_t draw = 0; draw < state->outputs.draws; draw++) {
        float logit = tkd_reported_logit(state, drawn[draw].token);
        floor = logit > -INFINITY ? fminf(floor, logit) : floor;
    }
    tkd_row row;
    bool has_any = tkd_start_slice_from(&row, slice, floor);
    for (uint32_t draw = 0; draw < state->outputs.draws; draw++) {
        float logit = tkd_reported_logit(state, drawn[draw].token);
        bool counts = has_any && logit > -INFINITY;
        tkd_put(slice->to, counts ? (uint32_t)count_ranked(&row, drawn[draw].token.id, logit) : 0);
    }
}

static void merge_ranks(const tkd_merged_slice *slice) {
    tkd_drawn *drawn = slice->state->drawn.data;
    for (uint32_t draw = 0; draw < slice->state->outputs.draws; draw++)
        drawn[draw].ranked += tkd_take_at_most(slice->from, slice->count);
}

/* ---- One reduction carries the total, the ranks or both, as they are lacking ---- */

static void write_lacking(const tkd_own_slice *slice) {
    if (lacks_total(slice->state))
        write_total(slice);
    if (lacks_ranks(slice->state))
        write_ranks(slice);
}

static void merge_lacking(const tkd_merged_slice *slice) {
    if (lacks_total(slice->state))
        merge_total(slice);
    if (lacks_ranks(slice->state))
        merge_ranks(slice);
}

static const tkd_reduction reduce_what_is_lacking = {write_lacking, merge_lacking};

static bool prepare(tkd_shard_state *state) {
    size_t width = state->outputs.query_width;
    if (!tkd_make_room(&state->queried, width, sizeof(float)))
        return false;
    for (size_t i = 0; i < width; i++)
        ((float *)state->queried.data)[i] = -INFINITY;
    state->reported.best.count = state->outputs.top_n;
    return true;
}

static void write_logprobs(const tkd_shard_state *state, const tkd_request *whole) {
    const tkd_distribution *distribution = &state->reported;
    const tkd_outputs *outputs = &state->outputs;
    const tkd_drawn *drawn = state->drawn.data;
    const float *queried = state->queried.data;
    float log_total = (float)tkd_log_total(distribution->total);
    for (uint32_t draw = 0; outputs->logprobs && draw < outputs->draws; draw++)
        outputs->logprobs[draw] = tkd_logprob(distribution->scale, log_total,
                                              tkd_reported_logit(state, drawn[draw].token));
    for (size_t i = 0; i < outputs->query_width; i++)
        outputs->query_logprobs[i] = tkd_logprob(distribution->scale, log_total, queried[i]);
    if (outputs->entropy)
        *outputs->entropy = (float)tkd_entropy(distribution->total, distribution->surprisal);
    if (!distribution->listed.count)
        return;
    tkd_row_run run;
    tkd_run_from_list(&run, whole, tkd_list_of(&distribution->listed));
    tkd_ranking best = tkd_rank_best(&run.row, outputs->top_n);
    for (size_t i = 0; i < best.count; i++) {
        outputs->top_ids[i] = run.row.list.id[best.positions[i]];
        outputs->top_logprobs[i] =
            tkd_logprob(distribution->scale, log_total, run.row.list.logit[best.positions[i]]);
    }
}

tkd_status tkd_advance_report(tkd_shard_state *state, const tkd_request *whole, bool had_tokens) {
    tkd_distribution *distribution = &state->reported;
    const tkd_outputs *outputs = &state->outputs;
    if (state->is_first_round && !prepare(state))
        return TKD_ERR_MEMORY;
    if (distribution->reduction == &reduce_what_is_lacking) {
        state->has_total = tkd_wants_total(outputs);
        state->has_ranks = had_tokens;
    }
    if (distribution->holds == TKD_HOLDS_NOTHING ||
        (state->has_total && distribution->total < (uint64_t)TKD_BEST_WEIGHT))
        return TKD_ERR_CHANGED;
    distribution->reduction =
        lacks_total(state) || lacks_ranks(state) ? &reduce_what_is_lacking : NULL;
    if (distribution->reduction || state->edited.reduction)
        return TKD_OK;

    if (state->has_total)
        write_logprobs(state, whole);
    for (uint32_t draw = 0; outputs->ranks && draw < outputs->draws; draw++)
        outputs->ranks[draw] = (int32_t)((const tkd_drawn *)state->drawn.data)[draw].ranked;
    return TKD_OK;
}
