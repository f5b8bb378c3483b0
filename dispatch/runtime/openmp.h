/* OpenMP's teams, made safe across fork. */
#ifndef TKD_OPENMP_H
#define TKD_OPENMP_H

#include "tokendraw.h"

#include <stdbool.h>

/* False in a build without OpenMP, and inside the host's own parallel region. */
bool tkd_can_start_team(void);

/* Runs task(argument, i) on each of at most `threads` threads, the caller's among them. False if
 * another call has the team, and then nothing has run. */
bool tkd_run_team(uint32_t threads, tkd_task task, void *argument);

#endif
