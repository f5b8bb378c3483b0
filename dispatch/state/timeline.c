#include "timeline.h"

tkd_progress tkd_progress_in(const tkd_params *params) {
    tkd_progress progress = {.step = params->step};
    for (size_t i = 0; i < TKD_STATE_COUNT; i++)
        memcpy(&progress.states[i], (const char *)params + tkd_stateful_steps[i]->state.in_params,
               sizeof(float));
    return progress;
}

void tkd_put_progress(tkd_params *params, tkd_progress progress) {
    params->step = progress.step;
    for (size_t i = 0; i < TKD_STATE_COUNT; i++)
        memcpy((char *)params + tkd_stateful_steps[i]->state.in_params, &progress.states[i],
               sizeof(float));
}

bool tkd_is_same_progress(tkd_progress a, tkd_progress b) {
    return a.step == b.step && memcmp(a.states, b.states, sizeof a.states) == 0;
}

static const tkd_mark *last_mark(const tkd_timeline *timeline) {
    return (const tkd_mark *)tkd_shared_data(&timeline->marks) + tkd_mark_count(timeline) - 1;
}

static tkd_progress progress_after(const tkd_mark *mark, size_t position) {
    tkd_progress progress = mark->progress;
    progress.step += position - mark->position;
    return progress;
}

bool tkd_start_timeline(tkd_timeline *timeline, tkd_progress now, size_t position) {
    *timeline = (tkd_timeline){.now = now};
    tkd_mark first = {0, now};
    first.progress.step -= position;
    return tkd_append_bytes(&timeline->marks, &first, sizeof first);
}

bool tkd_reserve_marks(tkd_timeline *timeline) {
    return tkd_reserve_bytes(&timeline->marks, 2 * sizeof(tkd_mark));
}

static void mark_if_needed(tkd_timeline *timeline, size_t position) {
    tkd_mark mark = {position, timeline->now};
    if (!tkd_is_same_progress(progress_after(last_mark(timeline), position), timeline->now))
        tkd_append_bytes(&timeline->marks, &mark, sizeof mark);
}

void tkd_move_on(tkd_timeline *timeline, size_t position, int32_t first_token, size_t count) {
    mark_if_needed(timeline, position);
    timeline->now.step += timeline->draws ? timeline->draws : 1;
    if (timeline->draws && timeline->drawn == first_token)
        memcpy(timeline->now.states, timeline->learnt, sizeof timeline->learnt);
    timeline->draws = 0;
    if (count > 1)
        mark_if_needed(timeline, position + 1);
    timeline->now.step += count - 1;
}

void tkd_move_back(tkd_timeline *timeline, size_t position) {
    while (last_mark(timeline)->position > position)
        timeline->marks.bytes -= sizeof(tkd_mark);
    timeline->now = progress_after(last_mark(timeline), position);
    /* The next accept marks this position again, if it must. */
    if (tkd_mark_count(timeline) > 1 && last_mark(timeline)->position == position)
        timeline->marks.bytes -= sizeof(tkd_mark);
}
