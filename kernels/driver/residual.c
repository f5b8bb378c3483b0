#include "driver/residual.h"

#include "driver/draw.h"
#include "math/random.h"

static bool loses_the_draft_token(const tkd_proposal *proposal) {
    return !proposal->probs && proposal->chance > 0;
}

/* Makes the candidates' weights those of max(p - q, 0). False if a q is outside [0, 1]. */
static bool subtract_draft(const tkd_row *row, const tkd_proposal *proposal) {
    const tkd_list *list = &row->list;
    _Alignas(64) float segment[TKD_SEGMENT];
    for (size_t first = 0; first < list->count; first += TKD_SEGMENT) {
        size_t count = tkd_min_size(TKD_SEGMENT, list->count - first);
        for (size_t i = 0; i < count; i++)
            segment[i] = tkd_draft_probability(proposal, (size_t)list->id[first + i]);
        if (!row->passes->residual(list->weight + first, count, row->total, segment))
            return false;
        memcpy(list->weight + first, segment, count * sizeof *segment);
    }
    return true;
}

tkd_status tkd_draw_listed_residual(tkd_row *row, const tkd_proposal *proposal, int32_t *token) {
    size_t drafted = tkd_position_of(&row->list, proposal->token);
    if (proposal->probs && !subtract_draft(row, proposal))
        return TKD_ERR_DRAFT_PROBS;
    if (loses_the_draft_token(proposal) && drafted < row->list.count)
        row->list.weight[drafted] = 0;
    tkd_commit_weights(row); /* rounding can leave nothing: then p itself serves */
    *token = tkd_draw_listed(row, tkd_random(row->params, TKD_RANDOM_REPLACE));
    return tkd_row_status(row);
}

/* ---- From estimates. One segment is weighed exactly, and the others are bracketed. ---- */

/* scratch->segment_ends times `unit` estimates the residual, and any part of it to within `doubt`.
 */
typedef struct {
    double unit, doubt;
} residual_scale;

static residual_scale estimate_residual(const tkd_row *row, const tkd_proposal *proposal,
                                        uint64_t weight, tkd_bracket total) {
    uint64_t *ends = row->scratch->segment_ends;
    size_t segments = tkd_segments(row->view);
    double estimate = (double)ends[segments - 1];
    if (proposal->probs) {
        row->passes->estimate_excess(&row->view->blocks, row->scale, proposal->probs,
                                     proposal->probs_count, (float)(estimate / proposal->probs_sum),
                                     ends);
        return (residual_scale){TKD_BEST_WEIGHT / estimate,
                                tkd_residual_bound((double)segments * TKD_SEGMENT)};
    }
    if (loses_the_draft_token(proposal) && weight) {
        size_t first = (size_t)proposal->token / TKD_SEGMENT;
        uint64_t of_segment = ends[first] - (first ? ends[first - 1] : 0);
        for (size_t segment = first; segment < segments; segment++)
            ends[segment] -= weight < of_segment ? weight : of_segment;
    }
    return (residual_scale){1, (double)(total.high - total.low)};
}

/* The least and the most residual weight of each token of a segment. It only falls as the total
 * grows. Returns how many there are, or 0 for a bad probability. */
static size_t weigh_segment_residual(const tkd_row *row, const tkd_proposal *proposal,
                                     size_t segment, tkd_bracket total, float least[TKD_SEGMENT],
                                     float most[TKD_SEGMENT]) {
    _Alignas(64) float weights[TKD_SEGMENT];
    size_t count = tkd_widen_segment(row->view, segment, weights), first = segment * TKD_SEGMENT;
    row->passes->weigh(weights, count, row->scale, weights);
    if (loses_the_draft_token(proposal) && (size_t)proposal->token - first < count)
        weights[(size_t)proposal->token - first] = 0;
    for (size_t i = 0; i < count; i++)
        least[i] = most[i] =
            proposal->probs ? tkd_draft_probability(proposal, first + i) : weights[i];
    bool is_valid = !proposal->probs || (row->passes->residual(weights, count, total.high, least) &&
                                         row->passes->residual(weights, count, total.low, most));
    return is_valid ? count : 0;
}

static void add_weights(tkd_bracket *sum, const float *least, const float *most, size_t count) {
    for (size_t i = 0; i < count; i++) {
        sum->low += (uint64_t)(int64_t)least[i];
        sum->high += (uint64_t)(int64_t)most[i];
    }
}

bool tkd_draw_estimated_residual(const tkd_row *row, const tkd_proposal *proposal, uint64_t weight,
                                 tkd_bracket total, int32_t *token) {
    residual_scale scale = estimate_residual(row, proposal, weight, total);
    const uint64_t *ends = row->scratch->segment_ends;
    size_t segments = tkd_segments(row->view);
    double uniform = tkd_random(row->params, TKD_RANDOM_REPLACE);
    uint64_t point = tkd_draw_point(uniform, ends[segments - 1]);
    size_t segment = tkd_find_running(ends, segments, point);
    uint64_t start = segment ? ends[segment - 1] : 0, rest = ends[segments - 1] - ends[segment];

    _Alignas(64) float least[TKD_SEGMENT], most[TKD_SEGMENT];
    size_t count = weigh_segment_residual(row, proposal, segment, total, least, most), at = 0;
    double left = (double)(point - start) * scale.unit;
    while (at < count && (left -= least[at]) >= 0)
        at++;
    if (at == count)
        return false;
    tkd_bracket before = tkd_bracket_around((uint64_t)((double)start * scale.unit), scale.doubt);
    tkd_bracket after = tkd_bracket_around((uint64_t)((double)rest * scale.unit), scale.doubt);
    add_weights(&before, least, most, at);
    add_weights(&after, least + at + 1, most + at + 1, count - at - 1);
    *token = (int32_t)(segment * TKD_SEGMENT + at);
    return tkd_is_surely_drawn(uniform, before, (uint64_t)least[at], after);
}
