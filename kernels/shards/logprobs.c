/* The first round gives the maximum, and the second the total, the top tokens and the query. Ranks
 * are counted in the round after the draw. */
#include "logprobs.h"

#include "driver/report.h"
#include "driver/run.h"
#include "parts.h"
#include "row/ranking.h"

static bool lacks_total(const tkd_ledger *ledger) {
    return tkd_wants_total(&ledger->outputs) && !ledger->has_total;
}

static bool lacks_ranks(const tkd_ledger *ledger) {
    return ledger->outputs.ranks && ledger->has_tokens && !ledger->has_ranks;
}

/* ---- The slice's weight and surprisal, the logits of its ids in the query, and its top tokens
 * ---- */

static void answer_total(const tkd_answering *slice) {
    const tkd_ledger *ledger = slice->ledger;
    const tkd_request *request = slice->view->request;
    uint64_t surprisal = 0;
    tkd_put_weight(slice->to, tkd_slice_total(slice, ledger->outputs.entropy ? &surprisal : NULL));
    if (ledger->outputs.entropy)
        tkd_put_weight(slice->to, surprisal);
    for (size_t i = 0; i < ledger->outputs.query_width; i++) {
        int32_t id = tkd_local_id(request->first_id, ledger->params.query.ids[i]);
        if (!tkd_is_token(id, request->vocab))
            continue;
        float logit = tkd_view_logit(slice->view, id);
        if (!(logit <= slice->view->max))
            slice->to->status = TKD_ERR_CHANGED;
        tkd_put_float(slice->to, logit);
    }
    if (ledger->outputs.top_n)
        tkd_ask_list.answer(slice);
}

static void merge_total(const tkd_merging *slice) {
    tkd_ledger *ledger = slice->ledger;
    float *queried = ledger->queried.data;
    slice->side->total += tkd_take_weight(slice->from, slice->count);
    if (ledger->outputs.entropy)
        slice->side->surprisal += tkd_take_weight(slice->from, slice->count);
    for (size_t i = 0; i < ledger->outputs.query_width; i++)
        if (tkd_is_token(tkd_local_id(slice->first_id, ledger->params.query.ids[i]), slice->count))
            queried[i] = tkd_take_logit(slice->from);
    if (ledger->outputs.top_n)
        tkd_ask_list.merge(slice);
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

static void answer_ranks(const tkd_answering *slice) {
    const tkd_ledger *ledger = slice->ledger;
    const tkd_drawn *drawn = ledger->drawn.data;
    float floor = INFINITY;
    for (uint32_t draw = 0; draw < ledger->outputs.draws; draw++) {
        float logit = tkd_reported_logit(ledger, drawn[draw].token);
        floor = logit > -INFINITY ? fminf(floor, logit) : floor;
    }
    tkd_row row;
    bool has_any = tkd_start_slice_from(&row, slice, floor);
    for (uint32_t draw = 0; draw < ledger->outputs.draws; draw++) {
        float logit = tkd_reported_logit(ledger, drawn[draw].token);
        bool counts = has_any && logit > -INFINITY;
        tkd_put(slice->to, counts ? (uint32_t)count_ranked(&row, drawn[draw].token.id, logit) : 0);
    }
}

static void merge_ranks(const tkd_merging *slice) {
    tkd_drawn *drawn = slice->ledger->drawn.data;
    for (uint32_t draw = 0; draw < slice->ledger->outputs.draws; draw++)
        drawn[draw].ranked += tkd_take_at_most(slice->from, slice->count);
}

/* ---- The question is whichever of the two are lacking ---- */

static void answer(const tkd_answering *slice) {
    if (lacks_total(slice->ledger))
        answer_total(slice);
    if (lacks_ranks(slice->ledger))
        answer_ranks(slice);
}

static void merge(const tkd_merging *slice) {
    if (lacks_total(slice->ledger))
        merge_total(slice);
    if (lacks_ranks(slice->ledger))
        merge_ranks(slice);
}

static const tkd_question ask_what_is_lacking = {answer, merge};

static bool prepare(tkd_ledger *ledger) {
    size_t width = ledger->outputs.query_width;
    if (!tkd_make_room(&ledger->queried, width, sizeof(float)))
        return false;
    for (size_t i = 0; i < width; i++)
        ((float *)ledger->queried.data)[i] = -INFINITY;
    ledger->reported.best.count = ledger->outputs.top_n;
    return true;
}

static void write_logprobs(const tkd_ledger *ledger, const tkd_request *whole) {
    const tkd_side *side = &ledger->reported;
    const tkd_outputs *outputs = &ledger->outputs;
    const tkd_drawn *drawn = ledger->drawn.data;
    const float *queried = ledger->queried.data;
    float log_total = (float)tkd_log_total(side->total);
    for (uint32_t draw = 0; outputs->logprobs && draw < outputs->draws; draw++)
        outputs->logprobs[draw] =
            tkd_logprob(side->scale, log_total, tkd_reported_logit(ledger, drawn[draw].token));
    for (size_t i = 0; i < outputs->query_width; i++)
        outputs->query_logprobs[i] = tkd_logprob(side->scale, log_total, queried[i]);
    if (outputs->entropy)
        *outputs->entropy = (float)tkd_entropy(side->total, side->surprisal);
    if (!side->listed.count)
        return;
    tkd_row_run run;
    tkd_run_from_list(&run, whole, tkd_list_of(&side->listed));
    tkd_ranking best = tkd_rank_best(&run.row, outputs->top_n);
    for (size_t i = 0; i < best.count; i++) {
        outputs->top_ids[i] = run.row.list.id[best.positions[i]];
        outputs->top_logprobs[i] =
            tkd_logprob(side->scale, log_total, run.row.list.logit[best.positions[i]]);
    }
}

tkd_status tkd_advance_report(tkd_ledger *ledger, const tkd_request *whole, bool had_tokens) {
    tkd_side *side = &ledger->reported;
    const tkd_outputs *outputs = &ledger->outputs;
    if (ledger->is_first_round && !prepare(ledger))
        return TKD_ERR_MEMORY;
    if (side->question == &ask_what_is_lacking) {
        ledger->has_total = tkd_wants_total(outputs);
        ledger->has_ranks = had_tokens;
    }
    if (side->holds == TKD_HOLDS_NOTHING ||
        (ledger->has_total && side->total < (uint64_t)TKD_BEST_WEIGHT))
        return TKD_ERR_CHANGED;
    side->question = lacks_total(ledger) || lacks_ranks(ledger) ? &ask_what_is_lacking : NULL;
    if (side->question || ledger->edited.question)
        return TKD_OK;

    if (ledger->has_total)
        write_logprobs(ledger, whole);
    for (uint32_t draw = 0; outputs->ranks && draw < outputs->draws; draw++)
        outputs->ranks[draw] = (int32_t)((const tkd_drawn *)ledger->drawn.data)[draw].ranked;
    return TKD_OK;
}
