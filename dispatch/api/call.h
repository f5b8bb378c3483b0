/* What every call on a batch does first: check the batch, and turn a row into a request. */
#ifndef TKD_CALL_H
#define TKD_CALL_H

#include "../runtime/threads.h"
#include "../state/sampler_rows.h"
#include "request/validity.h"

typedef struct {
    tkd_work work; /* first, so that a `run` function can get back to the call */
    const tkd_backend *backend;
    tkd_batch batch;
    size_t rows; /* after row_indices */

    /* If not NULL, one for each item, and the batch's parameters are only the step's. */
    tkd_sampler *const *samplers;
    tkd_params defaults; /* to compare those with */
} tkd_call;

tkd_status tkd_read_call(tkd_call *call, const tkd_backend *backend, const tkd_batch *batch);
tkd_status tkd_begin_call(tkd_call *call, const tkd_context *context, const tkd_batch *batch);
/* The same, for the only calls that take grammars. */
tkd_status tkd_begin_sampling(tkd_call *call, const tkd_context *context, const tkd_batch *batch);

/* Checks that there are parameters for `count` rows or requests. */
tkd_status tkd_expect_params(const tkd_call *call, size_t count);

/* Reads and validates set `index`. `params` is filled even on failure. */
tkd_status tkd_call_params(const tkd_call *call, size_t index, uint32_t draws, tkd_params *params);

/* As tkd_expect_params, for a call that takes samplers. */
tkd_status tkd_expect_samplers(tkd_call *call, tkd_sampler *const *samplers, size_t count);

/* As tkd_call_params, for such a call. The sampler gets room to accept `accepts` tokens. */
tkd_status tkd_call_sampler(const tkd_call *call, size_t index, uint32_t draws, size_t accepts,
                            tkd_params *params);

/* tkd_run, with any samplers claimed for that time. */
tkd_status tkd_run_call(tkd_context *context, const tkd_call *call);

/* Gives a fresh seed to a row that needs one. `draws` says whether the call draws tokens. */
tkd_status tkd_supply_seed(tkd_params *params, bool draws);

tkd_status tkd_call_request(const tkd_call *call, size_t row, const tkd_params *params,
                            void *scratch, tkd_request *request);
/* The same for a part of a row, which cannot show the row to be shifted. */
tkd_status tkd_call_slice(const tkd_call *call, size_t row, const tkd_params *params, void *scratch,
                          tkd_request *request);

#endif
