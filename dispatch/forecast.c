#include "forecast.h"

#define LEAST_PER_LOGIT 0.05 /* no row goes much faster */
#define SPINNING 100e3       /* OpenMP's threads stay awake for at least this long, by default */

/* Until they have been measured. */
#define FIRST_AWAKE_OVERHEAD 5e3
#define FIRST_ASLEEP_OVERHEAD 100e3

#define LEARNING_RATE 0.25
/* An overhead is measured only by using the team, so one that is too high would stand for ever. It
 * therefore falls by this share of the time spent alone. Tries that fail then cost 2% to 4% of the
 * time.
 */
#define FORGETTING (LEARNING_RATE * 0.02)
/* A thread that the system has set aside is late by milliseconds. Once, that says little. */
#define MOST_SURPRISE 250e3

/* Not fmin: in a cold call, each trip to another library costs about a microsecond. */
static double lesser(double a, double b) { return a < b ? a : b; }

double tkd_expected_item(const tkd_forecast *forecast, size_t vocab) {
    /* The lesser, since a team that starts late loses less than one that starts in vain. */
    double latest = forecast->per_logit[0], earlier = forecast->per_logit[1];
    double per_logit = earlier > 0 ? lesser(latest, earlier) : latest;
    return (per_logit > 0 ? per_logit : LEAST_PER_LOGIT) * (double)vocab;
}

static double overhead_of(const tkd_forecast *forecast, bool awake) {
    double learnt = awake ? forecast->awake.expected : forecast->asleep.expected;
    return learnt > 0 ? learnt : awake ? FIRST_AWAKE_OVERHEAD : FIRST_ASLEEP_OVERHEAD;
}

static void move_overhead(tkd_forecast *forecast, bool awake, double by) {
    double moved = overhead_of(forecast, awake) + by;
    (awake ? &forecast->awake : &forecast->asleep)->expected = moved > 1 ? moved : 1;
}

static bool follows(double start, double ended) { return ended > 0 && start - ended < SPINNING; }

/* Where calls follow each other at once, the team is woken once for all of them. */
bool tkd_team_pays(const tkd_forecast *forecast, double start, size_t items, double each,
                   size_t threads) {
    size_t rounds = (items + threads - 1) / threads;
    return (double)(items - rounds) * each >
           overhead_of(forecast, follows(start, forecast->call_ended));
}

void tkd_note_team(tkd_forecast *forecast, double start, double end, double overhead) {
    bool awake = follows(start, forecast->team_ended);
    bool *was_late = awake ? &forecast->awake.was_late : &forecast->asleep.was_late;
    double surprise = overhead - overhead_of(forecast, awake);
    move_overhead(forecast, awake,
                  LEARNING_RATE * (*was_late ? surprise : lesser(surprise, MOST_SURPRISE)));
    *was_late = surprise > MOST_SURPRISE;
    forecast->team_ended = end;
}

void tkd_note_call(tkd_forecast *forecast, double start, double end, double busy, double logits) {
    if (forecast->team_ended < start)
        move_overhead(forecast, follows(start, forecast->call_ended), -FORGETTING * busy);
    forecast->per_logit[1] = forecast->per_logit[0];
    forecast->per_logit[0] = busy / logits;
    forecast->call_ended = end;
}
