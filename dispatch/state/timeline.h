/* A request's step and states: now, and at each earlier length of its output, for a rollback. */
#ifndef TKD_TIMELINE_H
#define TKD_TIMELINE_H

#include "shared_array.h"
#include "steps/table.h"

/* What a rollback restores: the step, and the states of Mirostat and adaptive-p. */
typedef struct {
    uint64_t step;
    uint32_t states[TKD_STATE_COUNT]; /* the bits of floats */
} tkd_progress;

/* A mark is the progress at one length of the output. Until the next mark, each token takes one
 * step and changes no state. So most requests have a single mark. */
typedef struct {
    size_t position; /* the length of the output */
    tkd_progress progress;
} tkd_mark;

typedef struct {
    tkd_progress now;                 /* before any draws that are not yet accepted */
    tkd_shared_array marks;           /* by position, from 0 */
    uint64_t draws;                   /* since the last accept */
    int32_t drawn;                    /* the token of the last draw */
    uint32_t learnt[TKD_STATE_COUNT]; /* the states that accepting `drawn` would lead to */
} tkd_timeline;

tkd_progress tkd_progress_in(const tkd_params *params);
void tkd_put_progress(tkd_params *params, tkd_progress progress);
bool tkd_is_same_progress(tkd_progress a, tkd_progress b);

/* The progress that the next draw uses. */
static inline tkd_progress tkd_next_progress(const tkd_timeline *timeline) {
    tkd_progress next = timeline->now;
    next.step += timeline->draws;
    return next;
}

static inline size_t tkd_mark_count(const tkd_timeline *timeline) {
    return timeline->marks.bytes / sizeof(tkd_mark);
}

/* Starts at `now`, with `position` tokens of output. False if memory runs out. */
bool tkd_start_timeline(tkd_timeline *timeline, tkd_progress now, size_t position);
/* Makes room for the marks of one tkd_move_on. False if memory runs out. */
bool tkd_reserve_marks(tkd_timeline *timeline);

/* Moves past `count` > 0 accepted tokens that follow `position`. Call tkd_reserve_marks first. */
void tkd_move_on(tkd_timeline *timeline, size_t position, int32_t first_token, size_t count);
/* Restores the progress of an earlier position. */
void tkd_move_back(tkd_timeline *timeline, size_t position);

#endif
