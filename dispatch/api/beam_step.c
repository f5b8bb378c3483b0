/* tkd_beam_step: merges the best continuations of each request's beams. */
#include "../formats/structs.h"
#include "../params/options.h"
#include "call.h"

typedef struct {
    tkd_call call;
    tkd_beams step;
} beam_call;

/* A request's part of the outputs: the best continuations so far. */
typedef struct {
    int32_t *beams, *tokens;
    float *scores;
    size_t count, width;
} leaders;

static void set(leaders *best, size_t at, int32_t beam, int32_t token, float score) {
    if (at >= best->width)
        return;
    best->beams[at] = beam;
    best->tokens[at] = token;
    best->scores[at] = score;
}

/* Merges from the back, so in place. A newcomer must beat a leader to pass it, so the lower beam
 * wins ties. */
static void merge(leaders *best, int32_t beam, const int32_t *tokens, const float *scores,
                  size_t count) {
    size_t old = best->count;
    best->count = tkd_min_size(old + count, best->width);
    while (count) {
        size_t at = old + count - 1;
        if (old && best->scores[old - 1] < scores[count - 1]) {
            old--;
            set(best, at, best->beams[old], best->tokens[old], best->scores[old]);
        } else {
            count--;
            set(best, at, beam, tokens[count], scores[count]);
        }
    }
}

static tkd_status add_beam(const beam_call *stepping, size_t row, void *scratch, leaders *best) {
    const tkd_call *call = &stepping->call;
    float score = stepping->step.scores[row];
    if (!(score <= FLT_MAX))
        return TKD_ERR_BEAM_SCORE;
    if (score == -INFINITY)
        return TKD_OK;
    tkd_params params;
    tkd_request request;
    int32_t tokens[TKD_MAX_BEAMS];
    float scores[TKD_MAX_BEAMS];
    size_t count = best->width;
    tkd_status status = tkd_call_params(call, row, 0, &params);
    tkd_drop_filters_from_order(&params);
    if (status == TKD_OK)
        status = tkd_call_request(call, row, &params, scratch, &request);
    if (status == TKD_OK)
        status = tkd_continue_position(call->backend->algorithm, &request, &count, tokens, scores);
    if (status != TKD_OK)
        return status == TKD_ERR_NO_TOKEN ? TKD_OK : status; /* a dead end, not a fault */
    for (size_t i = 0; i < count; i++)
        scores[i] += score;
    if (count && scores[0] == INFINITY)
        return TKD_ERR_BEAM_SCORE;
    merge(best, (int32_t)(row % stepping->step.beams), tokens, scores, count);
    return TKD_OK;
}

static tkd_status step_request(const tkd_work *work, size_t index, size_t next, void *scratch) {
    (void)next;
    const beam_call *stepping = (const beam_call *)work;
    const tkd_beams *step = &stepping->step;
    size_t first = index * step->width;
    leaders best = {step->next_beams + first, step->next_tokens + first, step->next_scores + first,
                    0, step->width};
    tkd_status status = TKD_OK;
    for (size_t beam = 0; beam < step->beams && status == TKD_OK; beam++)
        status = add_beam(stepping, index * step->beams + beam, scratch, &best);
    for (size_t at = status == TKD_OK ? best.count : 0; at < step->width; at++)
        set(&best, at, -1, -1, -INFINITY);
    return status == TKD_OK && !best.count ? TKD_ERR_NO_TOKEN : status;
}

tkd_status tkd_beam_step(tkd_context *context, const tkd_batch *batch, const tkd_beams *beams) {
    beam_call stepping = {.step = tkd_beams_of(0, 0, NULL)};
    tkd_call *call = &stepping.call;
    const tkd_beams *step = &stepping.step;
    tkd_status status = tkd_begin_call(call, context, batch);
    if (status == TKD_OK)
        status = tkd_expect_params(call, call->rows);
    if (status == TKD_OK)
        status =
            tkd_read_struct(&stepping.step, sizeof *step, beams, TKD_SIZE_UP_TO(tkd_beams, status));
    if (status != TKD_OK)
        return status;
    if (step->beams < 1 || step->beams > TKD_MAX_BEAMS || step->width < 1 ||
        step->width > TKD_MAX_BEAMS || call->rows % step->beams)
        return TKD_ERR_BEAMS;
    if (call->rows &&
        (!step->scores || !step->next_beams || !step->next_tokens || !step->next_scores))
        return TKD_ERR_NULL;
    call->work.items = call->rows / step->beams;
    call->work.run = step_request;
    call->work.status = step->status;
    return tkd_run(context, &call->work);
}
