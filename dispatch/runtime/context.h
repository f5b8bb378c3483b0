/* What a context holds: its backend, its threads and their scratch memory. */
#ifndef TKD_CONTEXT_H
#define TKD_CONTEXT_H

#include "backends.h"
#include "forecast.h"

#include <stdatomic.h>

struct tkd_context {
    const tkd_backend *backend;
    uint32_t threads;
    bool force_threads;
    tkd_parallel_for parallel_for; /* the host's, or NULL for OpenMP */
    void *pool;
    atomic_flag busy;
    tkd_forecast forecast;
    /* One allocation, with an equal part for each of `workers` threads. */
    void *memory;
    size_t workers, bytes_each;
};

/* Makes room for this many threads, with this much scratch each. */
tkd_status tkd_reserve(tkd_context *context, size_t workers, size_t bytes);
void *tkd_scratch_of(const tkd_context *context, size_t worker);

#endif
