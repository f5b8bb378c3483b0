/* Top-p on a view: a head of the best tokens is listed and weighed exactly, and the tail is only
 * bracketed. Which head is taken affects the time, never the result. */
#include "row/bracket.h"

#define SHORT_HEAD 40

typedef struct {
    float needed;  /* no token below this survives the later filters */
    float highest; /* a head down to this holds min_keep tokens */
    float floor;
    uint64_t weight;
} row_head;

static void unlist(tkd_row *row) {
    row->listed = row->weighed = false;
    row->list.weight = row->scratch.weight;
}

/* The view must outlive this list, and its edits lie where the weights would go. They take the
 * upper half of the logit array instead. False if the head is too long for that. */
static bool take_head(tkd_row *row, row_head *head, float floor) {
    size_t half = row->scratch.capacity / 2;
    head->floor = fminf(fmaxf(floor, head->needed), head->highest);
    unlist(row);
    tkd_list_from(row, head->floor);
    if (row->list.count + TKD_MAX_LANES > half)
        return false;
    row->list.weight = row->scratch.logit + half;
    head->weight = tkd_weigh(row);
    return true;
}

/* Where top-k or min-p is still to come, no token below the floor returned can survive it. */
static float floor_of_later_filters(tkd_row *row) {
    const tkd_params *params = row->params;
    if (params->top_k > 0 && tkd_rule(params, TKD_RULE_TOP_P_OF_WHOLE_ROW))
        return tkd_floor_of_best(row, (size_t)params->top_k);
    if (params->min_p > 0 && params->typical_p == 1)
        return tkd_floor_of_weight(row, params->min_p * TKD_BEST_WEIGHT);
    return -FLT_MAX;
}

/* A guess at a floor a little below the nucleus, from a model of the row: the block maxima stand
 * for the heavy tokens, and a sample, scaled up, for the rest. False if the head would be too long.
 */
static bool guess_floor(tkd_row *row, float needed, float *floor) {
    unlist(row);
    const tkd_view *view = &row->view;
    size_t vocab = row->request->vocab, samples = view->blocks / 4, count = view->blocks;
    float *logits = row->scratch.logit, *weights = logits + row->scratch.capacity / 2;
    memcpy(logits, view->block_max, count * sizeof *logits);
    for (uint32_t i = 0; i < samples; i++) {
        size_t id = tkd_spread(i, vocab);
        logits[count] = tkd_logit_of(row, (int32_t)id);
        count += logits[count] < view->block_max[id / TKD_BLOCK];
    }
    row->passes->weigh(logits, count, row->scale, weights);
    for (size_t i = view->blocks; i < count; i++) {
        float scaled = weights[i] * 4 * TKD_BLOCK;
        weights[i] = scaled < TKD_BEST_WEIGHT ? scaled : TKD_BEST_WEIGHT;
    }
    uint64_t total = row->passes->sum(weights, count, row->scratch.running);
    uint64_t target = tkd_share_target(1 - (1 - row->params->top_p) * 0.7, total, false);
    tkd_order model = {.values = logits, .weights = weights, .uneven_ties = true, .count = count};
    *floor = fmaxf(tkd_select(row, model, target).cut.key, needed);
    tkd_order sample = {.values = logits + view->blocks, .count = count - view->blocks};
    return row->passes->tally(&sample, *floor).at_least.count <= samples * 3 / 5;
}

/* In a peaked row, the tail weighs about as much as a head made of the head's lightest token. */
static bool looks_enough(const tkd_row *row, const row_head *head) {
    double tail = (double)row->list.count * (double)tkd_weight(row->scale, head->floor);
    return head->floor <= head->needed ||
           2 * tail <= (1 - row->params->top_p) * (double)head->weight;
}

static tkd_bracket bracket_total(tkd_row *row, const row_head *head, tkd_accuracy accuracy) {
    tkd_bracket tail =
        tkd_bracket_of(accuracy, tkd_estimate(row, accuracy, head->floor), tkd_segments(row));
    return (tkd_bracket){head->weight + tail.low, head->weight + tail.high};
}

static uint64_t target_of(const tkd_row *row, uint64_t total) {
    return tkd_share_target(row->params->top_p, total,
                            tkd_rule(row->params, TKD_RULE_TOP_P_EXCEEDS));
}

/* True if every total in the bracket cuts the head in the same place. */
static bool cut_head(const tkd_row *row, const row_head *head, tkd_bracket total,
                     tkd_prefix *nucleus) {
    uint64_t low = target_of(row, total.low), high = target_of(row, total.high);
    if (head->weight < low && head->floor <= head->needed) {
        /* The nucleus ends past every token that matters. */
        tkd_amount all = {row->list.count, head->weight};
        *nucleus = (tkd_prefix){{head->floor, TKD_ALL_TIES}, all, all.count};
        return true;
    }
    if (head->weight < high)
        return false;
    *nucleus = tkd_select(row, tkd_by_rank(row, true), low);
    return nucleus->amount.weight >= high;
}

static bool find_nucleus(tkd_row *row, tkd_prefix *nucleus) {
    row_head head = {.needed = floor_of_later_filters(row)};
    head.highest = tkd_floor_of_best(row, tkd_min_keep(row->params));
    if (!take_head(row, &head, tkd_floor_of_best(row, SHORT_HEAD)))
        return false;
    if (looks_enough(row, &head) &&
        cut_head(row, &head, bracket_total(row, &head, TKD_ROUGH), nucleus))
        return true;

    float floor;
    if (!guess_floor(row, head.needed, &floor) || !take_head(row, &head, floor))
        return false;
    tkd_bracket total = bracket_total(row, &head, TKD_FINE);
    if (head.weight < target_of(row, total.high) && head.floor > head.needed) {
        /* Tokens lighter than this cannot, all together, fill the weight left outside. */
        double light = (1 - row->params->top_p) * (double)total.low / (double)row->request->vocab;
        if (!take_head(row, &head, tkd_floor_of_weight(row, light)))
            return false;
    }
    if (cut_head(row, &head, total, nucleus))
        return true;

    total.low = total.high = tkd_view_weight(row);
    return cut_head(row, &head, total, nucleus);
}

bool tkd_find_nucleus(tkd_row *row, tkd_prefix *nucleus) {
    if (tkd_can_estimate(row->scale) && find_nucleus(row, nucleus))
        return true;
    unlist(row);
    return false;
}
