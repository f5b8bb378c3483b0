#include "row/bracket.h"

/* The floor for the best tokens is where this many would weigh as much as the whole row. */
#define MOST_OF_THE_BEST 2048
/* Once a row outweighs its best token so many times, the rough total's error is as large as the
 * best tokens themselves, and settles nothing. */
#define MOST_TOTAL_OVER_BEST 64

void tkd_estimate_finely(const tkd_view *view, tkd_scale scale, float ceiling) {
    const tkd_request *request = view->request;
    request->passes->estimate(&view->blocks, scale, ceiling, request->next_logits,
                              view->scratch->segment_ends);
}

/* Only logits that changed after the scan can pass the upper limit. A NaN gives 0. */
static int64_t weight_of_segments(double estimate, size_t segments) {
    double most = 1.1 * TKD_BEST_WEIGHT * TKD_SEGMENT * (double)segments;
    estimate = estimate > 0 ? estimate : 0;
    return (int64_t)(estimate < most ? estimate : most);
}

void tkd_estimate_roughly(const tkd_view *view, const tkd_list *best) {
    uint64_t *ends = view->scratch->segment_ends, *rough_ends = view->scratch->rough_ends;
    size_t segments = tkd_segments(view);
    double factor = tkd_rough_factor(view->rough.line, view->max);
    /* Until the last loop, `ends` holds each segment's own exact part, and `rough_ends` its rough
     * one. */
    for (size_t segment = 0; segment < segments; segment++) {
        ends[segment] = 0;
        rough_ends[segment] = (uint64_t)weight_of_segments(view->rough.sums[segment] * factor, 1);
    }
    for (size_t first = 0; first < best->count; first += TKD_CHUNK) {
        _Alignas(64) float values[TKD_CHUNK];
        size_t count = tkd_min_size(TKD_CHUNK, best->count - first);
        view->request->passes->rough_each(best->logit + first, count, view->rough.line, values);
        for (size_t i = 0; i < count; i++) {
            size_t segment = (uint32_t)best->id[first + i] / TKD_SEGMENT;
            uint64_t counted = (uint64_t)weight_of_segments(values[i] * factor, 1);
            rough_ends[segment] -= counted < rough_ends[segment] ? counted : rough_ends[segment];
            ends[segment] += (uint64_t)(int64_t)best->weight[first + i];
        }
    }
    uint64_t all = 0, rough = 0;
    for (size_t segment = 0; segment < segments; segment++) {
        ends[segment] = all += ends[segment] + rough_ends[segment];
        rough_ends[segment] = rough += rough_ends[segment];
    }
}

static uint64_t between(const uint64_t *running, size_t first, size_t end) {
    return (end ? running[end - 1] : 0) - (first ? running[first - 1] : 0);
}

tkd_bracket tkd_bracket_around(uint64_t estimate, double bound) {
    uint64_t error = (uint64_t)bound;
    return (tkd_bracket){estimate > error ? estimate - error : 0, estimate + error};
}

/* `rough` is the part of the estimate that is not exact. */
static tkd_bracket around_rough(uint64_t estimate, uint64_t rough, size_t segments) {
    return tkd_bracket_around(
        estimate, tkd_error_bound(TKD_ROUGH, (double)rough, (double)segments * TKD_SEGMENT) +
                      (double)estimate * TKD_ROUGH_SUM_ERROR);
}

tkd_bracket tkd_bracket_of(const tkd_view *view, tkd_accuracy accuracy, size_t first, size_t end) {
    uint64_t estimate = between(view->scratch->segment_ends, first, end);
    if (accuracy == TKD_ROUGH)
        return around_rough(estimate, between(view->scratch->rough_ends, first, end), end - first);
    return tkd_bracket_around(
        estimate, tkd_error_bound(accuracy, (double)estimate, (double)(end - first) * TKD_SEGMENT));
}

static double rough_sum_of_view(const tkd_view *view) {
    double sum = 0;
    for (size_t segment = 0; segment < tkd_segments(view); segment++)
        sum += view->rough.sums[segment];
    return sum;
}

static double rough_sum_of_list(const tkd_view *view, const tkd_list *list) {
    double sums[4] = {0}; /* several, so that the additions overlap */
    for (size_t first = 0; first < list->count; first += TKD_CHUNK) {
        _Alignas(64) float values[TKD_CHUNK];
        size_t count = tkd_min_size(TKD_CHUNK, list->count - first), i = 0;
        view->request->passes->rough_each(list->logit + first, count, view->rough.line, values);
        for (; i + 4 <= count; i += 4)
            for (size_t lane = 0; lane < 4; lane++)
                sums[lane] += values[i + lane];
        for (; i < count; i++)
            sums[0] += values[i];
    }
    return sums[0] + sums[1] + sums[2] + sums[3];
}

void tkd_renew_rough_sum(const tkd_view *view, size_t segment) {
    _Alignas(64) float logits[TKD_SEGMENT];
    size_t count = tkd_widen_segment(view, segment, logits);
    view->rough.sums[segment] =
        rough_sum_of_list(view, &(tkd_list){.logit = logits, .count = count});
}

tkd_bracket tkd_rough_total(const tkd_view *view, const tkd_list *best, uint64_t weight) {
    size_t segments = tkd_segments(view);
    double rest = (rough_sum_of_view(view) - rough_sum_of_list(view, best)) *
                  tkd_rough_factor(view->rough.line, view->max);
    uint64_t rough = (uint64_t)weight_of_segments(rest, segments);
    return around_rough(weight + rough, rough, segments);
}

bool tkd_floor_for_rough(const tkd_view *view, tkd_scale scale, float *floor) {
    if (view->rough_temperature != scale.temperature)
        return false;
    double total = rough_sum_of_view(view) * tkd_rough_factor(view->rough.line, view->max);
    *floor = tkd_floor_of_weight(scale, total / MOST_OF_THE_BEST);
    return total < MOST_TOTAL_OVER_BEST * TKD_BEST_WEIGHT;
}
