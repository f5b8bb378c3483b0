/* Top-p and the plain draw need the weight of the whole row, and SLEEF's exp costs many reads.
 * Here an estimate with a proven bound (passes/estimate.h) brackets that weight. The answer moves
 * one way only as the weight grows, so if both ends of the bracket give the same answer, it is the
 * exact one. If they do not, the caller takes the exact pass. */
#include "pipeline/row.h"
#include "random.h"

#define FIRST_HEAD 40 /* tokens that top-p takes exactly at its first try */
#define MOST_DRAWS 8  /* with more, one of them is likely to need the exact pass anyway */

typedef struct {
    uint64_t low, high;
} bracket;

static bool can_estimate(const tkd_row *row) {
    return row->scale.temperature >= 0x1p-20f && row->scale.temperature <= 0x1p20f;
}

static size_t segment_count(const tkd_row *row) {
    return (row->request->vocab + TKD_SEGMENT - 1) / TKD_SEGMENT;
}

static uint64_t estimate_below(tkd_row *row, float ceiling) {
    uint64_t *running = row->scratch.running;
    row->passes->estimate(&row->view, row->scale, ceiling, row->request->next_logits, running);
    return running[segment_count(row) - 1];
}

static bracket bracket_of(uint64_t estimate, size_t segments) {
    double tokens = (double)segments * TKD_SEGMENT;
    uint64_t error =
        (uint64_t)((double)estimate * TKD_ESTIMATE_SHARE + tokens * TKD_ESTIMATE_SLACK);
    return (bracket){estimate > error ? estimate - error : 0, estimate + error};
}

/* ---- Top-p: the head is weighed exactly, and only the tail is estimated. ---- */

static void unlist(tkd_row *row) {
    row->listed = row->weighed = false;
    row->list.weight = row->scratch.weight;
}

/* The view must outlive this list, and its edits lie where the weights would go. They take the
 * upper half of the logit array instead. Returns 0 if the head is too long for that. */
static uint64_t weigh_head(tkd_row *row, float floor) {
    size_t half = row->scratch.capacity / 2;
    unlist(row);
    tkd_list_from(row, floor);
    if (row->list.count + TKD_MAX_LANES > half)
        return 0;
    row->list.weight = row->scratch.logit + half;
    return tkd_weigh(row);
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

static bool find_nucleus(tkd_row *row, tkd_prefix *nucleus) {
    const tkd_params *params = row->params;
    float needed = fminf(floor_of_later_filters(row), tkd_floor_of_best(row, tkd_min_keep(params)));
    float floor = tkd_floor_of_best(row, tkd_max_size(FIRST_HEAD, tkd_min_keep(params)));
    uint64_t head = weigh_head(row, floor);
    if (!head)
        return false;
    bracket tail = bracket_of(estimate_below(row, floor), segment_count(row));
    bool exceed = tkd_rule(params, TKD_RULE_TOP_P_EXCEEDS);
    bracket target = {tkd_share_target(params->top_p, head + tail.low, exceed),
                      tkd_share_target(params->top_p, head + tail.high, exceed)};

    if (head < target.high && floor > needed) {
        /* Tokens lighter than this cannot, all together, fill the weight left outside. */
        double outside = (1 - params->top_p) * (double)(head + tail.low);
        floor = tkd_floor_of_weight(row, outside / (double)row->request->vocab);
        floor = fminf(fmaxf(floor, needed), tkd_floor_of_best(row, tkd_min_keep(params)));
        head = weigh_head(row, floor);
    }
    if (head && head < target.low && floor <= needed) {
        /* The nucleus ends past every token that matters. */
        *nucleus = (tkd_prefix){{floor, TKD_ALL_TIES}, {row->list.count, head}, row->list.count};
        return true;
    }
    if (head < target.high)
        return false;
    *nucleus = tkd_select(row, tkd_by_rank(row, true), target.low);
    return nucleus->amount.weight >= target.high;
}

bool tkd_bracket_top_p(tkd_row *row, tkd_prefix *nucleus) {
    if (can_estimate(row) && find_nucleus(row, nucleus))
        return true;
    unlist(row);
    return false;
}

/* ---- The draw: one segment is weighed exactly, and those before and after are estimated. ---- */

static bool draw_in_segment(const tkd_row *row, double uniform, int32_t *token) {
    const uint64_t *running = row->scratch.running;
    size_t segments = segment_count(row);
    uint64_t estimate = running[segments - 1];
    size_t segment = tkd_find_running(running, segments, tkd_draw_point(uniform, estimate));
    bracket before = bracket_of(segment ? running[segment - 1] : 0, segment);
    bracket after = bracket_of(estimate - running[segment], segments - 1 - segment);

    float weights[TKD_SEGMENT];
    uint64_t chunk_ends[TKD_SEGMENT / TKD_CHUNK];
    size_t first_block = segment * (TKD_SEGMENT / TKD_BLOCK);
    size_t blocks = tkd_min_size(TKD_SEGMENT / TKD_BLOCK, row->view.blocks - first_block);
    row->passes->widen(&row->view, first_block, blocks, weights);
    row->passes->weigh(weights, blocks * TKD_BLOCK, row->scale, weights);
    uint64_t inside = row->passes->sum(weights, blocks * TKD_BLOCK, chunk_ends);

    /* Measured from the segment's start, the point moves back as the weight before it grows, since
     * uniform < 1, and on as the weight after it grows. */
    int64_t earliest =
        (int64_t)tkd_draw_point(uniform, before.high + inside + after.low) - (int64_t)before.high;
    int64_t latest =
        (int64_t)tkd_draw_point(uniform, before.low + inside + after.high) - (int64_t)before.low;
    if (earliest < 0 || latest >= (int64_t)inside)
        return false;
    size_t chunk = tkd_find_running(chunk_ends, (blocks + 1) / 2, (uint64_t)earliest);
    size_t position = chunk * TKD_CHUNK;
    int64_t reached = chunk ? (int64_t)chunk_ends[chunk - 1] : 0;
    while ((reached += (int64_t)weights[position]) <= earliest)
        position++;
    *token = (int32_t)(segment * TKD_SEGMENT + position);
    return latest < reached;
}

bool tkd_bracket_draws(tkd_row *row, uint32_t draws, int32_t *tokens) {
    if (draws > MOST_DRAWS || !can_estimate(row))
        return false;
    estimate_below(row, INFINITY);
    for (uint32_t draw = 0; draw < draws; draw++)
        if (!draw_in_segment(row, tkd_uniform(row->params, draw), &tokens[draw]))
            return false;
    return true;
}
