/* All that the library asks of the operating system and of the CPU's state. */
#ifndef TKD_PLATFORM_H
#define TKD_PLATFORM_H

#include "cpu.h"

#include <stddef.h>

/* All zero on any other kind of CPU. */
tkd_x86_cpu tkd_read_x86_cpu(void);

/* Runs a function with rounding to nearest, subnormals and no traps, whatever the host has set, and
 * then gives back the host's mode, flags included. */
void tkd_in_float_mode(void (*function)(void *), void *argument);

int64_t tkd_nanoseconds_now(void);

/* Asks the system each time, so that a forked child does not repeat its parent. */
bool tkd_system_seed(uint64_t *seed);

/* The CPUs that are online; at least 1. */
size_t tkd_cpu_count(void);

/* The CPUs' worth of time that this process's control groups allow, rounded up; or SIZE_MAX. */
size_t tkd_cpu_quota(void);

/* Whether this process has been forked and has not called exec since. Only Linux tells. */
bool tkd_was_born_by_fork(void);

#endif
