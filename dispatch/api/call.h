/* What every call on a batch does first: check the batch, and turn a row into a request. */
#ifndef TKD_CALL_H
#define TKD_CALL_H

#include "../runtime/threads.h"
#include "../state/sampler_rows.h"
#include "request/position.h"
#include "request/validity.h"

typedef struct {
    tkd_work work; /* first, so that a `run` function can get back to the call */
    const tkd_backend *backend;
    tkd_batch batch;
    size_t rows; /* after row_indices */

    /* If not NULL, one for each row or request; batch.params is then for this step alone. */
    tkd_sampler *const *samplers;
    tkd_params defaults; /* what a step's parameters are compared with */
} tkd_call;

/* Copies the caller's batch into `call`, and checks it. Refuses grammars. */
tkd_status tkd_read_call(tkd_call *call, const tkd_backend *backend, const tkd_batch *batch);
/* tkd_read_call with the context's backend. A NULL context is refused. */
tkd_status tkd_begin_call(tkd_call *call, const tkd_context *context, const tkd_batch *batch);
/* As tkd_begin_call, for the calls that take grammars. */
tkd_status tkd_begin_sampling(tkd_call *call, const tkd_context *context, const tkd_batch *batch);

/* Checks that there are parameters for `count` rows or requests. */
tkd_status tkd_expect_params(const tkd_call *call, size_t count);

/* Reads and validates the batch's parameter set `index`. `params` is filled even on failure. */
tkd_status tkd_call_params(const tkd_call *call, size_t index, uint32_t draws, tkd_params *params);

/* As tkd_expect_params, for a call that takes samplers. */
tkd_status tkd_expect_samplers(tkd_call *call, tkd_sampler *const *samplers, size_t count);

/* As tkd_call_params, for a call with samplers. Reserves room to accept `accepts` tokens. */
tkd_status tkd_call_sampler(const tkd_call *call, size_t index, uint32_t draws, size_t accepts,
                            tkd_params *params);

/* The same, for a sampler that is the call's own, and needs no claim. */
tkd_status tkd_call_with_sampler(const tkd_call *call, size_t index, tkd_sampler *sampler,
                                 uint32_t draws, size_t accepts, tkd_params *params);

/* tkd_run, with any samplers claimed while it runs. */
tkd_status tkd_run_call(tkd_context *context, const tkd_call *call);

/* Gives a fresh seed to a row that needs one. `draws` says whether the call draws tokens. */
tkd_status tkd_supply_seed(tkd_params *params, bool draws);

/* Makes the kernels' request for a whole row. Fails for a bad row index or row pointer, and if
 * the request has ended. */
tkd_status tkd_call_request(const tkd_call *call, size_t row, const tkd_params *params,
                            void *scratch, tkd_request *request);
/* As tkd_call_request, for the row that follows these draft tokens. */
tkd_status tkd_call_position(const tkd_call *call, size_t row, const tkd_params *params,
                             tkd_ids draft, void *scratch, tkd_request *request);
/* As tkd_call_request, for a slice. A slice cannot show that its whole row was shifted down, so its
 * mask limit is always TKD_LOW_LOGIT. */
tkd_status tkd_call_slice(const tkd_call *call, size_t row, const tkd_params *params, void *scratch,
                          tkd_request *request);

#endif
