/* On a view, a shortlist of the best tokens is listed and weighed exactly, and the tail is only
 * bracketed. Which shortlist is taken affects the time, never the result. */
#include "steps/nucleus.h"

#include "row/bracket.h"
#include "steps/nucleus_draw.h"
#include "steps/nucleus_winner.h"

#define TOKENS_PER_SAMPLE 256

/* The shortlist: the view's tokens that reach `floor`, which are in the row's list. */
typedef struct {
    float lowest;  /* no token below this survives the next step */
    float highest; /* a shortlist down to this holds min_keep tokens */
    float floor;
    uint64_t weight;
} shortlist;

static void take_shortlist(tkd_row *row, shortlist *best, float floor) {
    best->floor = fminf(fmaxf(floor, best->lowest), best->highest);
    tkd_list_from_view(row, best->floor);
    best->weight = tkd_weigh(row);
}

static bool holds_all_that_matter(const shortlist *best) { return best->floor <= best->lowest; }

/* A guess at a floor a little below the nucleus, from a model of the row: the block maxima stand
 * for the likely tokens, and a sample, scaled up, for the rest. False if most of the row reaches
 * that floor. */
static bool guess_floor(const tkd_row *row, float lowest, float *floor) {
    const tkd_blocks *blocks = &row->view->blocks;
    const tkd_scratch *scratch = row->scratch;
    size_t maxima = blocks->blocks, samples = maxima * TKD_BLOCK / TOKENS_PER_SAMPLE,
           count = maxima;
    float *logits = scratch->model_logits, *weights = scratch->model_weights;
    memcpy(logits, blocks->block_max, maxima * sizeof *logits);
    for (uint32_t i = 0; i < samples; i++) {
        size_t id = tkd_spread(i, row->view->request->vocab);
        logits[count] = tkd_view_logit(row->view, (int32_t)id);
        count += logits[count] < blocks->block_max[id / TKD_BLOCK];
    }
    row->passes->weigh(logits, count, row->scale, weights);
    for (size_t i = maxima; i < count; i++) {
        float scaled = weights[i] * TOKENS_PER_SAMPLE;
        weights[i] = scaled < TKD_BEST_WEIGHT ? scaled : TKD_BEST_WEIGHT;
    }
    uint64_t total = row->passes->sum(weights, count, scratch->model_chunk_ends);
    double generous_p = 1 - (1 - row->params->top_p) * 0.8;
    tkd_order model = {.values = logits, .weights = weights, .uneven_ties = true, .count = count};
    *floor = fmaxf(tkd_select_in(row, model, tkd_fraction_target(generous_p, total, false)).cut.key,
                   lowest);
    tkd_order sample = {.values = logits + maxima, .count = count - maxima};
    return row->passes->tally(&sample, *floor).at_least.count <= samples * 3 / 5;
}

static tkd_bracket rough_total(const tkd_row *row) {
    return tkd_rough_total(row->view, &row->list, row->total);
}

static tkd_bracket fine_total(const tkd_row *row, const shortlist *best) {
    tkd_estimate_finely(row->view, row->scale, best->floor);
    tkd_bracket tail = tkd_bracket_of(row->view, TKD_FINE, 0, tkd_segments(row->view));
    return (tkd_bracket){best->weight + tail.low, best->weight + tail.high};
}

/* True if every total in the bracket gives the same cut of the shortlist. */
static bool cut_shortlist(const tkd_row *row, const shortlist *best, tkd_bracket total,
                          tkd_prefix *nucleus) {
    uint64_t low = tkd_nucleus_target(row, total.low), high = tkd_nucleus_target(row, total.high);
    if (best->weight < low && holds_all_that_matter(best)) {
        tkd_amount all = {row->list.count, best->weight};
        *nucleus = (tkd_prefix){{best->floor, TKD_ALL_TIES}, all, all.count};
        return true;
    }
    if (best->weight < high)
        return false;
    *nucleus = tkd_select_in(row, tkd_weighted_by_rank(&row->list), low);
    return nucleus->amount.weight >= high;
}

static bool only_token_matters(const tkd_row *row) {
    return row->only_token_matters && tkd_min_keep(row->params) == 1;
}

static bool walks_for_one_token(const tkd_row *row) {
    return only_token_matters(row) && !tkd_draws_a_winner(row->view->request);
}

/* The drawn token is often settled where the nucleus's edge is not. */
static bool keep_token(tkd_row *row, const shortlist *best, tkd_bracket total,
                       tkd_prefix *nucleus) {
    bool is_kept = walks_for_one_token(row) ? tkd_keep_nucleus_draw(row, best->floor, total)
                                            : tkd_keep_nucleus_winner(row, best->floor, total);
    if (!is_kept)
        return false;
    *nucleus = (tkd_prefix){{row->scale.max, 1}, {1, (uint64_t)TKD_BEST_WEIGHT}, 1};
    return true;
}

static bool is_enough(const tkd_row *row, const shortlist *best, tkd_bracket total) {
    return best->weight >= tkd_nucleus_target(row, total.high) || holds_all_that_matter(best);
}

/* Tries a short shortlist with the rough sums. Then it takes a longer one if that fell short, and
 * tries the fine estimate, and at last the exact weight. Where only the token matters, the rough
 * sums may settle that with either shortlist. */
static bool find_in_view(tkd_row *row, tkd_prefix *nucleus) {
    shortlist best = {.lowest = row->next_floor ? row->next_floor(row) : -FLT_MAX,
                      .highest = tkd_floor_of_best(row->view, tkd_min_keep(row->params))};
    bool has_enough = false;
    float floor;
    bool has_rough = tkd_floor_for_rough(row->view, row->scale, &floor);
    if (has_rough) {
        take_shortlist(row, &best, floor);
        tkd_bracket total = rough_total(row);
        if (cut_shortlist(row, &best, total, nucleus))
            return true;
        if (only_token_matters(row) && keep_token(row, &best, total, nucleus))
            return true;
        has_enough = is_enough(row, &best, total);
    }
    if (has_enough && row->list.count < row->view->blocks.blocks / 16) {
        take_shortlist(
            row, &best,
            fminf(best.floor, tkd_floor_of_best(row->view, row->view->blocks.blocks / 8)));
        if (cut_shortlist(row, &best, rough_total(row), nucleus))
            return true;
    }
    if (!has_enough) {
        if (tkd_view_is_sparse(row->view) || !guess_floor(row, best.lowest, &floor))
            return false;
        take_shortlist(row, &best, floor);
        /* Where so much of the row is listed, each token is lighter than the doubt. */
        bool is_flat = row->list.count >= row->view->request->vocab / 8;
        if (has_rough && !is_flat && walks_for_one_token(row) &&
            keep_token(row, &best, rough_total(row), nucleus))
            return true;
    }
    tkd_bracket total = fine_total(row, &best);
    if (!is_enough(row, &best, total)) {
        /* Tokens lighter than this cannot, all together, fill the weight left outside. */
        double light =
            (1 - row->params->top_p) * (double)total.low / (double)row->view->request->vocab;
        take_shortlist(row, &best, tkd_floor_of_weight(row->scale, light));
    }
    if (cut_shortlist(row, &best, total, nucleus))
        return true;

    total.low = total.high = tkd_view_weight(row->view, row->scale, NULL);
    return cut_shortlist(row, &best, total, nucleus);
}

tkd_prefix tkd_find_nucleus(tkd_row *row) {
    if (!tkd_is_listed(row) && tkd_can_estimate(row->scale.temperature)) {
        tkd_prefix nucleus;
        if (find_in_view(row, &nucleus))
            return nucleus;
        if (row->list.count < row->view->request->vocab)
            tkd_list_from_view(row, -FLT_MAX);
    }
    uint64_t target = tkd_nucleus_target(row, tkd_weigh(row));
    return tkd_select_in(row, tkd_weighted_by_rank(&row->list), target);
}
