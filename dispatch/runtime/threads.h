/* Spreads a call's items, which are rows or requests, over threads. */
#ifndef TKD_THREADS_H
#define TKD_THREADS_H

#include "context.h"

typedef struct tkd_work tkd_work;

struct tkd_work {
    size_t items;
    size_t vocab;
    /* Does one item, in the library's float mode. `next` is the item likely to follow on this
     * thread, or `item` again. */
    tkd_status (*run)(const tkd_work *work, size_t item, size_t next, void *scratch);
    tkd_status *status;  /* per item, or NULL */
    size_t more_scratch; /* bytes that follow the algorithm's own scratch */
};

/* Returns TKD_OK, TKD_ERR_ROWS, or an error from before any item ran. */
tkd_status tkd_run(tkd_context *context, const tkd_work *work);

#endif
