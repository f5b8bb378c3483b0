#include "driver/draw.h"

#include "math/random.h"
#include "row/bracket.h"
#include "row/winner.h"

#define MOST_ESTIMATED_DRAWS 8 /* with more, one is likely to need the exact pass anyway */
#define MOST_VIEW_DRAWS 64     /* each weighs a segment again; with more, a list is cheaper */

size_t tkd_find_running(const uint64_t *running, size_t count, uint64_t point) {
    size_t first = 0;
    while (count > 1) {
        size_t half = count / 2;
        first += running[first + half - 1] <= point ? half : 0;
        count -= half;
    }
    return first;
}

/* The first position whose running weight exceeds *point, or the last. Sets *point to that sum. */
static size_t locate(const float *weights, size_t count, const uint64_t *chunk_ends,
                     uint64_t *point) {
    size_t chunk = tkd_find_running(chunk_ends, (count + TKD_CHUNK - 1) / TKD_CHUNK, *point);
    size_t position = chunk * TKD_CHUNK;
    uint64_t reached = chunk ? chunk_ends[chunk - 1] : 0;
    while ((reached += (uint64_t)(int64_t)weights[position]) <= *point && position + 1 < count)
        position++;
    *point = reached;
    return position;
}

size_t tkd_position_at(const tkd_row *row, uint64_t point) {
    return locate(row->list.weight, row->list.count, row->scratch->chunk_ends, &point);
}

int32_t tkd_draw_listed(tkd_row *row, double uniform) {
    return row->list.id[tkd_position_at(row, tkd_draw_point(uniform, tkd_weigh(row)))];
}

/* Weighs one segment exactly, and brackets those before and after it by scratch->segment_ends. */
static bool draw_from_view(const tkd_row *row, tkd_accuracy accuracy, double uniform,
                           int32_t *token) {
    const uint64_t *running = row->scratch->segment_ends;
    size_t segments = tkd_segments(row->view);
    uint64_t total = running[segments - 1];
    size_t segment = tkd_find_running(running, segments, tkd_draw_point(uniform, total));
    tkd_bracket before = tkd_bracket_of(row->view, accuracy, 0, segment);
    tkd_bracket after = tkd_bracket_of(row->view, accuracy, segment + 1, segments);

    _Alignas(64) float weights[TKD_SEGMENT];
    uint64_t chunk_ends[TKD_SEGMENT / TKD_CHUNK];
    size_t count = tkd_widen_segment(row->view, segment, weights);
    row->passes->weigh(weights, count, row->scale, weights);
    uint64_t inside = row->passes->sum(weights, count, chunk_ends);

    /* Measured from the segment's start, the point moves back as the weight before it grows, since
     * uniform < 1, and on as the weight after it grows. */
    int64_t earliest =
        (int64_t)tkd_draw_point(uniform, before.high + inside + after.low) - (int64_t)before.high;
    int64_t latest =
        (int64_t)tkd_draw_point(uniform, before.low + inside + after.high) - (int64_t)before.low;
    if (earliest < 0 || latest >= (int64_t)inside)
        return false;
    uint64_t point = (uint64_t)earliest;
    *token = (int32_t)(segment * TKD_SEGMENT + locate(weights, count, chunk_ends, &point));
    return (uint64_t)latest < point && tkd_is_token(*token, row->view->request->vocab);
}

/* Goes on from draw number `first`, and returns the first that it leaves undecided. */
static uint32_t draw_at(const tkd_row *row, tkd_accuracy accuracy, const tkd_outputs *outputs,
                        uint32_t first) {
    uint32_t draw = first;
    while (draw < outputs->draws &&
           draw_from_view(row, accuracy, tkd_uniform(row->params, draw), &outputs->tokens[draw]))
        draw++;
    return draw;
}

/* False only if the logits have changed: the exact weight decides every draw. */
static bool draw_unlisted(tkd_row *row, const tkd_outputs *outputs) {
    uint32_t drawn = 0;
    bool estimates = !row->view_is_weighed && tkd_draw_estimates(row->view->request, outputs) &&
                     tkd_can_estimate(row->scale.temperature);
    float floor;
    if (estimates && tkd_floor_for_rough(row->view, row->scale, &floor)) {
        tkd_row best = tkd_preview(row, floor);
        tkd_weigh(&best);
        tkd_estimate_roughly(row->view, &best.list);
        drawn = draw_at(row, TKD_ROUGH, outputs, drawn);
    }
    if (estimates && drawn < outputs->draws) {
        tkd_estimate_finely(row->view, row->scale, INFINITY);
        drawn = draw_at(row, TKD_FINE, outputs, drawn);
    }
    if (drawn < outputs->draws && !row->view_is_weighed)
        tkd_view_weight(row->view, row->scale, NULL);
    return draw_at(row, TKD_EXACT, outputs, drawn) == outputs->draws && !row->changed;
}

bool tkd_draw_estimates(const tkd_request *request, const tkd_outputs *outputs) {
    return outputs->tokens && !request->given_token && !tkd_draws_a_winner(request) &&
           outputs->draws <= MOST_ESTIMATED_DRAWS;
}

tkd_status tkd_draw(tkd_row *row, const tkd_outputs *outputs) {
    const int32_t *given_token = row->view->request->given_token;
    if (!outputs->tokens)
        return TKD_OK;
    if (given_token) {
        *outputs->tokens = *given_token;
        return TKD_OK;
    }
    bool is_settled = tkd_is_listed(row) && row->list.count == 1;
    if (tkd_draws_a_winner(row->view->request) && !is_settled)
        return tkd_find_winners(row, outputs->draws, outputs->tokens) ? tkd_row_status(row)
                                                                      : TKD_ERR_CHANGED;
    if (!tkd_is_listed(row) && outputs->draws <= MOST_VIEW_DRAWS)
        return draw_unlisted(row, outputs) ? TKD_OK : TKD_ERR_CHANGED;
    tkd_list_all(row);
    for (uint32_t draw = 0; draw < outputs->draws; draw++)
        outputs->tokens[draw] = row->list.count == 1
                                    ? row->list.id[0]
                                    : tkd_draw_listed(row, tkd_uniform(row->params, draw));
    return tkd_row_status(row);
}
