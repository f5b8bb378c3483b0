/* Whether a team of threads would finish a call sooner, by what a context has seen of its rows and
 * of its team. Times are in nanoseconds, and come from the caller: nothing here reads a clock. They
 * are integers, since this runs in the host's floating-point mode. */
#ifndef TKD_FORECAST_H
#define TKD_FORECAST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What it costs to start and join the team. */
typedef struct {
    int64_t expected; /* 0 until it has been measured */
    bool was_late;    /* far more than expected, the last time */
} tkd_overhead;

/* All zero at first. */
typedef struct {
    int64_t picoseconds_per_logit[2]; /* in the last two calls */
    tkd_overhead awake, asleep;       /* when the team has only just worked, and when it has not */
    int64_t call_ended, team_ended;
} tkd_forecast;

/* The time that an item (a row or a request) is expected to take. */
int64_t tkd_expected_item(const tkd_forecast *forecast, size_t vocab);

/* Whether the team would save time on `items` that take `each`, in a call that began at `start`. */
bool tkd_team_pays(const tkd_forecast *forecast, int64_t start, size_t items, int64_t each,
                   size_t threads);

/* Records a run of the team. `overhead` is the time spent starting and joining it. */
void tkd_note_team(tkd_forecast *forecast, int64_t start, int64_t end, int64_t overhead);

/* Records a whole call. `each` is what an item took, on average. */
void tkd_note_call(tkd_forecast *forecast, int64_t start, int64_t end, int64_t each, size_t vocab);

#endif
