/* Lists of each slice's best tokens. The partial result is an edge (a logit above which every token
 * is listed), a count, and the tokens. */
#include "driver/run.h"
#include "reduction_helpers.h"
#include "row/bracket.h"
#include "row/cuts.h"

/* Leaves the tokens that it sent as the candidates, and returns the edge. */
static float put_list(tkd_row *row, const tkd_own_slice *slice) {
    const tkd_request *request = slice->view->request;
    const tkd_distribution *distribution = slice->distribution;
    size_t count = distribution->best.count + (size_t)((uint64_t)distribution->pooled *
                                                       request->vocab / tkd_whole_vocab(request));
    float edge = nextafterf(distribution->floor, -INFINITY);
    if (!tkd_start_slice_from(row, slice, distribution->floor) || row->list.count < count) {
        tkd_start_slice(row, slice);
        tkd_keep_best(row, count, distribution->best.with_ties);
        tkd_list_all(row);
        tkd_finish_slice(row, slice);
        float least, most;
        row->passes->extremes(row->list.logit, row->list.count, &least, &most);
        edge = row->list.count < count ? -INFINITY : fminf(least, edge);
    }
    tkd_put_float(slice->to, edge);
    tkd_put(slice->to, (uint32_t)row->list.count);
    for (size_t i = 0; i < row->list.count; i++)
        tkd_put_token(slice, row->list.id[i], row->list.logit[i]);
    return edge;
}

static void write_list(const tkd_own_slice *slice) {
    tkd_row row;
    put_list(&row, slice);
}

/* Keeps the lists of many small slices from adding up to the whole row. */
static void drop_all_but_best(tkd_distribution *distribution, const tkd_request *whole) {
    tkd_row_run run;
    tkd_list list = tkd_list_of(&distribution->listed);
    tkd_run_from_list(&run, whole, list);
    tkd_keep_best(&run.row, distribution->best.count, distribution->best.with_ties);
    distribution->listed.count = run.row.list.count;
    for (size_t kept = 0, position = 0; kept < distribution->listed.count; position++)
        if (list.id[position] == run.row.list.id[kept])
            tkd_set_token(&distribution->listed, kept++,
                          tkd_token_at(&distribution->listed, position));
}

static void merge_list(const tkd_merged_slice *slice) {
    tkd_distribution *distribution = slice->distribution;
    size_t before = distribution->listed.count,
           step = 4 * tkd_min_size(distribution->best.count, TKD_MAX_VOCAB) + 256;
    distribution->edge = fmaxf(distribution->edge, tkd_take_logit(slice->from));
    tkd_take_tokens(slice);
    bool only_best_matter = !distribution->pooled && distribution->floor == INFINITY;
    /* Only each time that the list doubles, since ties may leave nothing to drop. */
    if (only_best_matter && (distribution->listed.count / step ^ before / step) > before / step)
        drop_all_but_best(distribution, slice->whole);
}

const tkd_reduction tkd_reduce_list = {write_list, merge_list};

/* ---- The list, then two bounds on the weight of the unlisted, against the slice's maximum ---- */

static tkd_bracket weight_up_to(const tkd_own_slice *slice, float logit) {
    tkd_row row;
    tkd_start_slice(&row, slice);
    if (!tkd_is_listed(&row)) {
        tkd_estimate_finely(row.view, row.scale, nextafterf(logit, INFINITY));
        return tkd_bracket_of(row.view, TKD_FINE, 0, tkd_segments(row.view));
    }
    uint64_t total = tkd_weigh(&row);
    tkd_order order = tkd_weighted_by_rank(&row.list);
    total -= row.passes->tally(&order, logit).above.weight;
    return (tkd_bracket){total, total};
}

static uint64_t less(uint64_t weight, uint64_t taken, uint64_t most) {
    weight = weight > taken ? weight - taken : 0;
    return weight < most ? weight : most;
}

static void write_list_and_rest(const tkd_own_slice *slice) {
    tkd_row row;
    float edge = put_list(&row, slice);
    tkd_order order = tkd_by_rank(&row.list);
    size_t tied = row.list.count - row.passes->tally(&order, edge).above.count;
    uint64_t listed = tied * tkd_weight(row.scale, edge);
    uint64_t most = (uint64_t)slice->view->request->vocab << TKD_WEIGHT_BITS;
    tkd_bracket rest = edge > -INFINITY ? weight_up_to(slice, edge) : (tkd_bracket){0, 0};
    tkd_put_weight(slice->to, less(rest.low, listed, most));
    tkd_put_weight(slice->to, less(rest.high, listed, most));
}

/* Rescales by tkd_own_exp, so that ranks with SLEEF and without it decide alike. */
static void merge_list_and_rest(const tkd_merged_slice *slice) {
    merge_list(slice);
    tkd_shard_state *state = slice->state;
    tkd_scale scale = slice->distribution->scale;
    double max = fmaxf(scale.max, slice->max);
    double earlier = tkd_own_exp((scale.max - max) / scale.temperature);
    double own = tkd_own_exp((slice->max - max) / scale.temperature);
    state->least_unlisted =
        state->least_unlisted * earlier + (double)tkd_take_weight(slice->from, slice->count) * own;
    state->most_unlisted =
        state->most_unlisted * earlier + (double)tkd_take_weight(slice->from, slice->count) * own;
}

const tkd_reduction tkd_reduce_list_and_rest = {write_list_and_rest, merge_list_and_rest};
