#ifndef TKD_FORK_H
#define TKD_FORK_H

#include <stdbool.h>

/* Whether this process is a forked child, in which an OpenMP team could hang. */
bool tkd_has_forked(void);

#endif
