#include "forecast.h"

#define LEAST_PICOSECONDS_PER_LOGIT 50 /* no row goes much faster */
#define SPINNING 100000 /* OpenMP's threads stay awake for at least this long, by default */

/* The team's overheads, until they have been measured. */
#define FIRST_AWAKE_OVERHEAD 5000
#define FIRST_ASLEEP_OVERHEAD 100000

#define INERTIA 4 /* an overhead moves 1 / INERTIA of the way to each measurement */
/* An overhead is measured only by using the team, so one that is too high would last for ever. It
 * therefore falls by 1 / MEMORY of the time spent without the team. Tries of the team that do not
 * pay then cost 2% to 4% of the time. */
#define MEMORY ((int64_t)INERTIA * 50)

static int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }

int64_t tkd_expected_item(const tkd_forecast *forecast, size_t vocab) {
    /* Takes the lesser of the last two rates: a team that starts late loses less than one that
     * starts in vain. */
    int64_t latest = forecast->picoseconds_per_logit[0],
            earlier = forecast->picoseconds_per_logit[1];
    int64_t per_logit = earlier ? lesser(latest, earlier) : latest;
    return (per_logit ? per_logit : LEAST_PICOSECONDS_PER_LOGIT) * (int64_t)vocab / 1000;
}

static int64_t overhead_of(const tkd_forecast *forecast, bool awake) {
    int64_t learnt = awake ? forecast->awake.expected : forecast->asleep.expected;
    return learnt ? learnt : awake ? FIRST_AWAKE_OVERHEAD : FIRST_ASLEEP_OVERHEAD;
}

static void move_overhead(tkd_forecast *forecast, bool awake, int64_t by) {
    int64_t moved = overhead_of(forecast, awake) + by;
    (awake ? &forecast->awake : &forecast->asleep)->expected = moved > 1 ? moved : 1;
}

static bool follows(int64_t start, int64_t ended) { return ended && start - ended < SPINNING; }

/* Where calls follow each other at once, the team is woken once for all of them. */
bool tkd_team_pays(const tkd_forecast *forecast, int64_t start, size_t items, int64_t each,
                   size_t threads) {
    int64_t spared = (int64_t)(items - (items + threads - 1) / threads);
    return spared && each > overhead_of(forecast, follows(start, forecast->call_ended)) / spared;
}

void tkd_note_team(tkd_forecast *forecast, int64_t start, int64_t end, int64_t overhead) {
    bool awake = follows(start, forecast->team_ended);
    bool *was_late = awake ? &forecast->awake.was_late : &forecast->asleep.was_late;
    int64_t expected = overhead_of(forecast, awake), surprise = overhead - expected;
    /* A thread that the system has set aside is late by milliseconds. A single late start says
     * little, so its effect is capped. */
    int64_t most = 2 * expected + FIRST_AWAKE_OVERHEAD;
    move_overhead(forecast, awake, (*was_late ? surprise : lesser(surprise, most)) / INERTIA);
    *was_late = surprise > most;
    forecast->team_ended = end;
}

void tkd_note_call(tkd_forecast *forecast, int64_t start, int64_t end, int64_t each, size_t vocab) {
    if (forecast->team_ended < start)
        move_overhead(forecast, follows(start, forecast->call_ended), (start - end) / MEMORY);
    forecast->picoseconds_per_logit[1] = forecast->picoseconds_per_logit[0];
    /* The limit, a millisecond, keeps the product with any vocabulary in range. */
    forecast->picoseconds_per_logit[0] = lesser(each * 1000 / (int64_t)vocab, 1000000000);
    forecast->call_ended = end;
}
