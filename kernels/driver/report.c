#include "driver/report.h"

#include "driver/run.h"
#include "row/cuts.h"
#include "row/ranking.h"

#define MOST_COUNTED_RANKS 128 /* each takes a pass; with more, one sort is cheaper */

/* ---- The distribution that was drawn from ---- */

static void write_probs(tkd_row *row, float *probs) {
    const tkd_list *list = &row->list;
    size_t vocab = row->view->request->vocab;
    if (tkd_weigh_into(row, probs)) {
        row->passes->normalise(probs, vocab, row->total);
        return;
    }
    memset(probs, 0, vocab * sizeof *probs);
    for (size_t first = 0; first < list->count; first += TKD_SEGMENT) {
        _Alignas(64) float listed[TKD_SEGMENT];
        size_t count = tkd_min_size(TKD_SEGMENT, list->count - first);
        row->passes->weigh_with_tail(list->logit + first, count, row->scale, listed);
        row->passes->normalise(listed, count, row->total);
        for (size_t i = 0; i < count; i++)
            probs[list->id[first + i]] = listed[i];
    }
}

static void write_kept(tkd_row *row, const tkd_outputs *outputs) {
    uint64_t total = tkd_weigh(row);
    tkd_ranking best = tkd_rank_best(row, outputs->kept_width);
    for (size_t i = 0; i < best.count && row->list.weight[best.positions[i]] > 0; i++) {
        outputs->kept_ids[i] = row->list.id[best.positions[i]];
        outputs->kept_probs[i] =
            tkd_reported_probability(row->scale, row->list.logit[best.positions[i]], total);
    }
}

/* ---- Log-probabilities, of whichever row they refer to ---- */

/* Lists what the ranks and the top N need. */
static void list_down_to_the_draws(tkd_row *row, const tkd_outputs *outputs) {
    float floor = tkd_floor_of_best(row->view, tkd_max_size(outputs->top_n, 1));
    for (uint32_t draw = 0; draw < outputs->draws; draw++)
        floor = fminf(floor, tkd_view_logit(row->view, outputs->tokens[draw]));
    tkd_list_from_view(row, fmaxf(floor, -FLT_MAX));
}

static void write_by_rank(tkd_row *row, const tkd_outputs *outputs, float log_total) {
    bool counts_ties = tkd_rule(row->params, TKD_RULE_RANK_COUNTS_TIES);
    bool sorts_all = outputs->ranks && outputs->draws > MOST_COUNTED_RANKS;
    if (outputs->ranks && !tkd_is_listed(row))
        list_down_to_the_draws(row, outputs);
    tkd_ranking best = {NULL, 0};
    if (sorts_all || outputs->top_n)
        best = tkd_rank_best(row, sorts_all ? row->list.count : outputs->top_n);
    for (uint32_t draw = 0; outputs->ranks && draw < outputs->draws; draw++) {
        int32_t token = outputs->tokens[draw];
        outputs->ranks[draw] = sorts_all ? tkd_look_up_rank(row, best, token, counts_ties)
                                         : tkd_count_rank(row, token, counts_ties);
    }
    for (size_t i = 0; i < tkd_min_size(outputs->top_n, best.count); i++) {
        outputs->top_ids[i] = row->list.id[best.positions[i]];
        outputs->top_logprobs[i] =
            tkd_logprob(row->scale, log_total, row->list.logit[best.positions[i]]);
    }
}

/* The entropy's pass also gives the total. */
static void weigh_for_logprobs(tkd_row *row, const tkd_outputs *outputs) {
    if (outputs->entropy)
        *outputs->entropy = (float)tkd_row_entropy(row);
    else if (tkd_wants_total(outputs))
        tkd_total_weight(row);
}

static tkd_status write_logprobs(tkd_row *row, const tkd_outputs *outputs) {
    float log_total = tkd_wants_total(outputs) ? (float)tkd_log_total(tkd_total_weight(row)) : 0;
    for (uint32_t draw = 0; outputs->logprobs && draw < outputs->draws; draw++)
        outputs->logprobs[draw] =
            tkd_logprob(row->scale, log_total, tkd_candidate_logit(row, outputs->tokens[draw]));
    tkd_ids query = row->params->query;
    for (size_t i = 0; outputs->query_width && i < query.count; i++)
        outputs->query_logprobs[i] =
            tkd_logprob(row->scale, log_total, tkd_candidate_logit(row, query.ids[i]));
    write_by_rank(row, outputs, log_total);
    return tkd_row_status(row);
}

/* ---- Log-probabilities from a new tkd_row, whose candidates overwrite those of the draw ---- */

static tkd_status write_untruncated_logprobs(const tkd_view *view, const tkd_outputs *outputs) {
    tkd_row row;
    tkd_start_row(&row, view);
    if (row.params->temperature > 0)
        tkd_set_temperature(&row, row.params->temperature);
    weigh_for_logprobs(&row, outputs);
    return write_logprobs(&row, outputs);
}

static tkd_status write_raw_logprobs(const tkd_view *view, const tkd_outputs *outputs) {
    tkd_view raw;
    if (!tkd_view_is_input(view)) {
        /* A NaN under the mask did not fail the draw, and must not fail its log-probability. */
        if (tkd_scan_raw(&raw, view->request, view->scratch, true) != TKD_OK)
            return TKD_ERR_CHANGED;
        view = &raw;
    }
    tkd_row row;
    tkd_start_row(&row, view);
    weigh_for_logprobs(&row, outputs);
    return write_logprobs(&row, outputs);
}

/* Whether the log-probabilities refer to the candidates themselves. Raw and untruncated ones do
 * only where no step that they leave out has changed anything. */
static bool logprobs_are_of(const tkd_row *row) {
    tkd_logprob_kind kind = tkd_logprob_kind_of(row->params);
    if (kind == TKD_PROCESSED || tkd_is_listed(row) || row->view != row->first_view)
        return kind == TKD_PROCESSED;
    return kind == TKD_UNTRUNCATED ? row->scale.temperature == row->params->temperature
                                   : row->scale.temperature == 1 && !row->view->blocks.visible;
}

void tkd_report_distribution(tkd_row *row, const tkd_outputs *outputs) {
    if (outputs->kept_counts || outputs->kept_width)
        tkd_weigh(row);
    if (outputs->probs)
        write_probs(row, outputs->probs);
    if (outputs->kept_counts)
        *outputs->kept_counts = (int32_t)tkd_count_reaching(row, 1);
    if (outputs->kept_width)
        write_kept(row, outputs);
    if (tkd_wants_logprobs(row->params, outputs) && logprobs_are_of(row))
        weigh_for_logprobs(row, outputs);
}

bool tkd_report_weighs(const tkd_params *params, const tkd_outputs *outputs) {
    return tkd_wants_distribution(outputs) ||
           (tkd_wants_logprobs(params, outputs) && tkd_wants_total(outputs) &&
            (tkd_logprob_kind_of(params) != TKD_RAW || params->temperature == 1));
}

bool tkd_report_needs_survivors(const tkd_params *params, const tkd_outputs *outputs) {
    return tkd_wants_distribution(outputs) ||
           (tkd_wants_logprobs(params, outputs) && tkd_logprob_kind_of(params) == TKD_PROCESSED);
}

tkd_status tkd_report_logprobs(tkd_row *row, const tkd_outputs *outputs) {
    if (row->changed || !tkd_wants_logprobs(row->params, outputs))
        return tkd_row_status(row);
    if (logprobs_are_of(row))
        return write_logprobs(row, outputs);
    return tkd_logprob_kind_of(row->params) == TKD_UNTRUNCATED
               ? write_untruncated_logprobs(row->first_view, outputs)
               : write_raw_logprobs(row->first_view, outputs);
}
