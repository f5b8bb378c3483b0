/* The number of threads, from the configuration, OpenMP, the CPUs and a container's quota. */
#ifndef TKD_THREAD_COUNT_H
#define TKD_THREAD_COUNT_H

#include "tokendraw.h"

/* How many threads a new context gets. */
uint32_t tkd_usable_threads(const tkd_config *config);

#endif
