/* Whether a team of threads would finish a call sooner, by what a context has seen of its rows and
 * of its team. Times are in nanoseconds, and come from the caller: nothing here reads a clock. */
#ifndef TKD_FORECAST_H
#define TKD_FORECAST_H

#include <stdbool.h>
#include <stddef.h>

/* What it costs to start and join the team. */
typedef struct {
    double expected; /* 0 until it has been measured */
    bool was_late;   /* far more than expected, the last time */
} tkd_overhead;

/* All zero at first. */
typedef struct {
    double per_logit[2];        /* what an item took in the last two calls, over its vocabulary */
    tkd_overhead awake, asleep; /* when the team has only just worked, and when it has not */
    double call_ended, team_ended;
} tkd_forecast;

/* What an item is expected to take. */
double tkd_expected_item(const tkd_forecast *forecast, size_t vocab);

/* For `items` that take `each`, in a call that began at `start`. */
bool tkd_team_pays(const tkd_forecast *forecast, double start, size_t items, double each,
                   size_t threads);

void tkd_note_team(tkd_forecast *forecast, double start, double end, double overhead);

/* `busy` is the time that all threads together spent on the call's `logits`. */
void tkd_note_call(tkd_forecast *forecast, double start, double end, double busy, double logits);

#endif
