/* The outputs beside the token: probabilities, the kept set, log-probabilities and ranks. Each
 * part uses up more of the row than the one before, so their order matters. */
#include "row/row.h"

#define MOST_COUNTED_RANKS 128 /* each takes a pass; with more, one sort is cheaper */

static void write_probs(tkd_row *row, float *probs) {
    const tkd_list *list = &row->list;
    uint64_t total = tkd_weigh(row);
    size_t vocab = row->request->vocab;
    if (list->count == vocab) {
        /* The pass works in whole vectors, and must not write past the caller's row. */
        size_t whole = vocab - vocab % TKD_MAX_LANES;
        memcpy(probs, list->weight, whole * sizeof *probs);
        row->passes->rescale(probs, whole, 0, (float)total, 0);
        for (size_t i = whole; i < vocab; i++)
            probs[i] = tkd_probability(list->weight[i], total);
        return;
    }
    memset(probs, 0, vocab * sizeof *probs);
    for (size_t i = 0; i < list->count; i++)
        probs[list->id[i]] = tkd_probability(list->weight[i], total);
}

/* Leaves the best `count` survivors on the list by rank, so no longer in vocabulary order. */
void tkd_sort_best(tkd_row *row, size_t count) {
    tkd_keep_best(row, count, false);
    tkd_list_all(row);
    tkd_sort(row, row->list.logit, row->list.id, row->list.count);
    row->weighed = false;
}

/* The list must hold every survivor that ranks as high as this token. */
static int32_t rank_of(const tkd_row *row, int32_t token) {
    size_t position = tkd_position_of(&row->list, token);
    if (position == row->list.count)
        return 0;
    float logit = row->list.logit[position];
    tkd_order order = tkd_by_rank(row, false);
    tkd_tally all = row->passes->tally(&order, logit);
    if (all.at_least.count == all.above.count + 1 ||
        tkd_rule(row->params, TKD_RULE_RANK_COUNTS_TIES))
        return (int32_t)all.at_least.count;
    order.count = position;
    tkd_tally earlier = row->passes->tally(&order, logit);
    return (int32_t)(all.above.count + earlier.at_least.count - earlier.above.count + 1);
}

/* Leaves the list by rank. */
static void write_ranks_by_sorting(tkd_row *row, const tkd_outputs *outputs) {
    const tkd_list *list = &row->list;
    bool counts_ties = tkd_rule(row->params, TKD_RULE_RANK_COUNTS_TIES);
    tkd_sort_best(row, list->count);
    float *ranks = row->scratch.weight; /* by id; a float holds any rank exactly */
    for (uint32_t draw = 0; draw < outputs->draws; draw++)
        ranks[outputs->tokens[draw]] = 0;
    for (size_t i = list->count, rank = i; i-- > 0;) {
        if (!counts_ties || list->logit[i] != list->logit[rank - 1])
            rank = i + 1;
        ranks[list->id[i]] = (float)rank;
    }
    for (uint32_t draw = 0; draw < outputs->draws; draw++)
        outputs->ranks[draw] = (int32_t)ranks[outputs->tokens[draw]];
}

static void write_ranks(tkd_row *row, const tkd_outputs *outputs) {
    if (!row->listed) {
        float floor = tkd_floor_of_best(row, tkd_max_size(outputs->top_n, 1));
        for (uint32_t draw = 0; draw < outputs->draws; draw++)
            floor = fminf(floor, tkd_logit_of(row, outputs->tokens[draw]));
        tkd_list_from(row, fmaxf(floor, -FLT_MAX));
    }
    if (outputs->draws > MOST_COUNTED_RANKS) {
        write_ranks_by_sorting(row, outputs);
        return;
    }
    for (uint32_t draw = 0; draw < outputs->draws; draw++)
        outputs->ranks[draw] = rank_of(row, outputs->tokens[draw]);
}

/* Writes what is asked about single tokens, and returns the log of the normaliser. */
static float write_token_logprobs(tkd_row *row, const tkd_outputs *outputs) {
    float log_total = 0;
    if (outputs->logprobs || outputs->query_width || outputs->top_n)
        log_total = (float)tkd_log_total(tkd_total_weight(row));
    for (uint32_t draw = 0; outputs->logprobs && draw < outputs->draws; draw++)
        outputs->logprobs[draw] =
            tkd_logprob(row->scale, log_total, tkd_logit_of(row, outputs->tokens[draw]));
    tkd_ids query = row->params->query;
    for (size_t i = 0; outputs->query_width && i < query.count; i++)
        outputs->query_logprobs[i] =
            tkd_logprob(row->scale, log_total, tkd_logit_of(row, query.ids[i]));
    if (outputs->ranks)
        write_ranks(row, outputs);
    return log_total;
}

static void write_top(const tkd_row *row, const tkd_outputs *outputs, float log_total) {
    for (size_t i = 0; i < tkd_min_size(outputs->top_n, row->list.count); i++) {
        outputs->top_ids[i] = row->list.id[i];
        outputs->top_logprobs[i] = tkd_logprob(row->scale, log_total, row->list.logit[i]);
    }
}

static void write_kept(tkd_row *row, const tkd_outputs *outputs, uint64_t total) {
    const tkd_list *list = &row->list;
    size_t count = tkd_min_size(outputs->kept_width, list->count);
    row->passes->weigh(list->logit, count, row->scale, list->weight);
    for (size_t i = 0; i < count && list->weight[i] > 0; i++) {
        outputs->kept_ids[i] = list->id[i];
        outputs->kept_probs[i] = tkd_probability(list->weight[i], total);
    }
}

/* Goes back to the row before the filters. The row has opened once, so only a change fails it now.
 */
static bool reopen(tkd_row *row) {
    tkd_status status = TKD_OK;
    const tkd_params *params = row->params;
    bool raw = tkd_logprob_kind_of(params) == TKD_RAW;
    if (row->untouched) {
        tkd_view_raw(row);
        row->scale.max = row->raw_max;
    } else if (raw) {
        /* A NaN under the mask did not fail the draw, and must not fail its log-probability. */
        tkd_view_raw(row);
        status = tkd_scan(row, true);
    } else {
        status = tkd_open(row);
    }
    if (!raw && params->temperature > 0)
        row->scale.temperature = params->temperature;
    return status == TKD_OK;
}

tkd_status tkd_report(tkd_row *row, const tkd_outputs *outputs) {
    bool logprobs = tkd_wants_logprobs(row->params, outputs);
    bool processed = logprobs && tkd_logprob_kind_of(row->params) == TKD_PROCESSED;
    if (outputs->probs)
        write_probs(row, outputs->probs);
    if (outputs->kept_counts)
        *outputs->kept_counts = (int32_t)tkd_count_reaching(row, 1);
    uint64_t total = outputs->kept_width || processed ? tkd_weigh(row) : 0;
    float log_total = processed ? write_token_logprobs(row, outputs) : 0;

    size_t by_rank = tkd_max_size(outputs->kept_width, processed ? outputs->top_n : 0);
    if (by_rank) {
        tkd_sort_best(row, by_rank);
        write_kept(row, outputs, total);
    }
    if (logprobs && !processed) {
        if (!reopen(row))
            return TKD_ERR_CHANGED;
        log_total = write_token_logprobs(row, outputs);
        if (outputs->top_n)
            tkd_sort_best(row, outputs->top_n);
    }
    if (logprobs)
        write_top(row, outputs, log_total);
    return tkd_row_status(row);
}
