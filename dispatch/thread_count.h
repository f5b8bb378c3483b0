#ifndef TKD_THREAD_COUNT_H
#define TKD_THREAD_COUNT_H

#include <stdbool.h>
#include <stdint.h>

/* How many threads a new context gets, for tkd_config's `threads` and `force_threads`. */
uint32_t tkd_usable_threads(uint32_t wanted, bool forced);

#endif
