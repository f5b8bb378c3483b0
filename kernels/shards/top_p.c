/* What each round brings:
 * 1. The best tokens, and bounds on the weight of the rest. That settles most peaked rows.
 * 2. The exact total, and how it falls into bins by weight. The nucleus ends in one bin: the band.
 * 3. The tokens down to the band, if they are few or a later step needs them. Else just the band.
 * 4. After just the band, the slices' draws from their parts of the nucleus. */
#include "top_p.h"

#include "driver/report.h"
#include "reduction.h"
#include "row/cuts.h"
#include "steps/nucleus_winner.h"
#include "survivors.h"

#define BEST_OF_EACH 8
#define BEST_OF_ALL 128
#define FEW_OF_THE_ROW 256 /* a nucleus within 1/256 of the row is cheaper than a fourth round */

static const tkd_step *step_after_cut(const tkd_plan *plan) {
    return plan->first_cut_at + 1 < plan->filters.count
               ? plan->filters.steps[plan->first_cut_at + 1]
               : NULL;
}

void tkd_start_top_p(tkd_shard_state *state, const tkd_plan *plan) {
    tkd_distribution *distribution = &state->edited;
    const tkd_step *next = step_after_cut(plan);
    distribution->best.count = tkd_max_size(BEST_OF_EACH, tkd_min_keep(&state->params));
    if (next && next->reads_best) /* one more, to put all that it reads above the edge */
        distribution->best.count =
            tkd_max_size(distribution->best.count, next->reads_best(&state->params).count + 1);
    distribution->pooled = BEST_OF_ALL;
    distribution->reduction = tkd_can_estimate(distribution->scale.temperature)
                                  ? &tkd_reduce_list_and_rest
                                  : &tkd_reduce_list;
}

/* A weight is within 4e-6 of 2^40 exp((logit - max) / T) in the reals, and then truncated: its
 * exponent is under 28 in size and is rounded twice, and exp is within an ULP. So the same tokens'
 * weights against two maxima agree, once rescaled, to twice that relative error and to 1 for each
 * token. */
#define RESCALING_ERROR 1e-5
#define RESCALING_SLACK 2

static tkd_bracket estimated_total(const tkd_shard_state *state, tkd_row *row) {
    uint64_t listed = tkd_weigh(row);
    double vocab = (double)row->view->request->vocab, slack = RESCALING_SLACK * vocab;
    if (state->edited.reduction != &tkd_reduce_list_and_rest)
        return (tkd_bracket){listed, (uint64_t)vocab << TKD_WEIGHT_BITS};
    double least = fmax(state->least_unlisted * (1 - RESCALING_ERROR) - slack, 0);
    double most = state->most_unlisted * (1 + RESCALING_ERROR) + slack;
    return (tkd_bracket){listed + (uint64_t)least, listed + (uint64_t)most};
}

/* How many of the best listed tokens top-p keeps, as far as the next step can tell. 0 if that is
 * not the same for every total in the bracket. */
static size_t nucleus_in_list(tkd_row_run *run, float edge, tkd_bracket total) {
    tkd_row *row = &run->row;
    tkd_weigh(row);
    tkd_order order = tkd_weighted_by_rank(&row->list);
    tkd_amount known = row->passes->tally(&order, edge).above;
    uint64_t low = tkd_nucleus_target(row, total.low), high = tkd_nucleus_target(row, total.high);
    if (known.weight < low) {
        const tkd_step *next = step_after_cut(&run->plan);
        return next && next->floor && next->floor(row) > edge ? known.count : 0;
    }
    tkd_amount nucleus = tkd_select_in(row, order, low).amount;
    return nucleus.weight >= high ? nucleus.count : 0;
}

static tkd_status reduce_bins_next(tkd_shard_state *state, size_t vocab, uint64_t least_total) {
    if (!tkd_make_room(&state->bins, TKD_BINS, sizeof(tkd_amount)))
        return TKD_ERR_MEMORY;
    memset(state->bins.data, 0, TKD_BINS * sizeof(tkd_amount));
    /* Tokens lighter than this cannot, all together, fill the weight left outside. */
    double outside = (1 - state->params.top_p) * (double)least_total - TKD_TARGET_ROUNDING;
    state->bin_floor = tkd_floor_of_weight(state->edited.scale, outside / (double)vocab);
    state->edited.reduction = &tkd_reduce_bins;
    return TKD_OK;
}

static bool slices_can_draw(const tkd_shard_state *state, const tkd_plan *plan) {
    const tkd_outputs *outputs = &state->outputs;
    bool needs_a_round_after = state->reports && outputs->ranks;
    return !step_after_cut(plan) && !tkd_report_needs_survivors(&state->params, outputs) &&
           outputs->draws <= TKD_MOST_REMOTE_DRAWS && !needs_a_round_after;
}

static tkd_status choose_band(tkd_shard_state *state, const tkd_row_run *run) {
    const tkd_request *whole = run->view.request;
    const tkd_amount *bins = state->bins.data;
    uint64_t target = tkd_nucleus_target(&run->row, state->edited.total);
    tkd_amount above = {0, 0};
    uint32_t band = 0;
    for (; band < TKD_BINS && above.weight + bins[band].weight < target; band++)
        above = (tkd_amount){above.count + bins[band].count, above.weight + bins[band].weight};
    if (band == TKD_BINS)
        return TKD_ERR_CHANGED;

    size_t down_to_band = above.count + bins[band].count;
    bool only_band = slices_can_draw(state, &run->plan) &&
                     down_to_band > whole->vocab / FEW_OF_THE_ROW &&
                     above.count >= tkd_min_keep(&state->params);
    tkd_reduce_list_from(state, tkd_floor_of_bin(state->edited.scale, band));
    state->band = band;
    if (only_band)
        state->edited.reduction = &tkd_reduce_band;
    return TKD_OK;
}

/* Finds where the nucleus ends, and adds the band's part of it to each slice's weight. */
static tkd_status cut_band(tkd_shard_state *state, const tkd_request *whole) {
    tkd_slice_weight *slices = state->slice_weights.data;
    uint64_t above = 0;
    for (size_t i = 0; i < state->slice_count; i++)
        above += slices[i].weight;
    if (!state->edited.listed.count)
        return TKD_ERR_CHANGED;
    tkd_row_run run;
    tkd_row *band = &run.row;
    tkd_run_from_list(&run, whole, tkd_list_of(&state->edited.listed));
    tkd_set_max(band, state->edited.scale.max);
    uint64_t target = tkd_nucleus_target(band, state->edited.total), weight = tkd_weigh(band);
    if (above >= target || above + weight < target)
        return TKD_ERR_CHANGED;
    tkd_order order = tkd_weighted_by_rank(&band->list);
    tkd_cut cut = tkd_select_in(band, order, target - above).cut;
    tkd_keep(band, &order, cut, false);

    state->cut_logit = cut.key;
    for (size_t i = 0, slice = 0; i < band->list.count; i++) {
        while (slice + 1 < state->slice_count &&
               slices[slice + 1].first_id <= (size_t)band->list.id[i])
            slice++;
        slices[slice].weight += (uint64_t)band->list.weight[i];
        if (band->list.logit[i] == cut.key)
            state->cut_id = band->list.id[i];
    }
    return tkd_draw_on_owner(state);
}

tkd_status tkd_advance_top_p(tkd_shard_state *state, const tkd_request *whole) {
    const tkd_distribution *distribution = &state->edited;
    if (distribution->reduction == &tkd_reduce_band)
        return cut_band(state, whole);
    tkd_row_run run;
    if (!tkd_run_from_shard_state(&run, state, whole))
        return TKD_ERR_CHANGED;
    tkd_bracket total = state->is_first_round
                            ? estimated_total(state, &run.row)
                            : (tkd_bracket){distribution->total, distribution->total};
    if (total.low < (uint64_t)TKD_BEST_WEIGHT)
        return TKD_ERR_CHANGED;
    size_t count = nucleus_in_list(&run, distribution->edge, total);
    if (count) {
        tkd_keep_best(&run.row, tkd_max_size(count, tkd_min_keep(&state->params)), false);
        return tkd_draw_local(state, &run, run.plan.first_cut_at + 1);
    }
    if (state->is_first_round)
        return reduce_bins_next(state, whole->vocab, total.low);
    return distribution->reduction == &tkd_reduce_bins ? choose_band(state, &run) : TKD_ERR_CHANGED;
}
