#include "call.h"

#include "../params/constraints.h"
#include "../params/defaults.h"
#include "../params/validate.h"
#include "../runtime/platform.h"

static tkd_status check_batch(const tkd_batch *batch) {
    if (batch->dtype > TKD_BF16)
        return TKD_ERR_DTYPE;
    if (batch->vocab < 1 || batch->vocab > TKD_MAX_VOCAB)
        return TKD_ERR_VOCAB;
    bool is_table = !batch->row_pointers;
    if (is_table && batch->stride < batch->vocab)
        return TKD_ERR_STRIDE;
    bool selects = batch->row_indices || batch->row_index_count != TKD_ALL;
    size_t element = tkd_dtype_size(batch->dtype);
    if (batch->rows > TKD_MAX_ROWS || (selects && batch->row_index_count > TKD_MAX_ROWS) ||
        (is_table && batch->rows > PTRDIFF_MAX / element / batch->stride))
        return TKD_ERR_BATCH;
    if ((is_table && !batch->logits && batch->rows) ||
        (selects && !batch->row_indices && batch->row_index_count))
        return TKD_ERR_NULL;
    if (is_table && (uintptr_t)batch->logits % element)
        return TKD_ERR_ALIGNMENT;
    if (batch->params_size < TKD_MIN_PARAMS || batch->params_size > TKD_MAX_STRUCT)
        return TKD_ERR_UNINITIALIZED;
    return TKD_OK;
}

static tkd_status read_batch(tkd_call *call, const tkd_backend *backend, const tkd_batch *batch) {
    *call = (tkd_call){.backend = backend};
    tkd_status status = tkd_read_struct(&call->batch, sizeof call->batch, batch, TKD_MIN_BATCH);
    if (status != TKD_OK)
        return status;
    call->rows =
        call->batch.row_index_count == TKD_ALL ? call->batch.rows : call->batch.row_index_count;
    call->work.items = call->rows;
    call->work.vocab = call->batch.vocab;
    return check_batch(&call->batch);
}

tkd_status tkd_read_call(tkd_call *call, const tkd_backend *backend, const tkd_batch *batch) {
    tkd_status status = read_batch(call, backend, batch);
    return status == TKD_OK && call->batch.grammars ? TKD_ERR_NO_GRAMMARS : status;
}

tkd_status tkd_begin_call(tkd_call *call, const tkd_context *context, const tkd_batch *batch) {
    return context ? tkd_read_call(call, context->backend, batch) : TKD_ERR_NULL;
}

tkd_status tkd_begin_sampling(tkd_call *call, const tkd_context *context, const tkd_batch *batch) {
    return context ? read_batch(call, context->backend, batch) : TKD_ERR_NULL;
}

tkd_status tkd_expect_params(const tkd_call *call, size_t count) {
    if (call->batch.params_count != 1 && call->batch.params_count != count)
        return TKD_ERR_PARAMS_COUNT;
    return call->batch.params || !count ? TKD_OK : TKD_ERR_NULL;
}

static tkd_status read_set(const tkd_batch *batch, size_t index, uint32_t draws,
                           tkd_params *params) {
    bool shared = batch->params_count == 1;
    const char *given = (const char *)batch->params + (shared ? 0 : index * batch->params_size);
    uint32_t size;
    memcpy(&size, given, sizeof size);
    if (size != batch->params_size) {
        *params = tkd_default_params();
        return TKD_ERR_UNINITIALIZED;
    }
    tkd_status status = tkd_read_params(params, given);
    if (status == TKD_OK && shared && params->uniforms)
        params->uniforms += index * draws;
    return status;
}

tkd_status tkd_call_params(const tkd_call *call, size_t index, uint32_t draws, tkd_params *params) {
    tkd_status status = read_set(&call->batch, index, draws, params);
    if (call->batch.params_count == 1)
        params->stream += (uint32_t)index;
    return status == TKD_OK ? tkd_validate(params, call->batch.vocab, draws) : status;
}

tkd_status tkd_expect_samplers(tkd_call *call, tkd_sampler *const *samplers, size_t count) {
    if (!samplers && count)
        return TKD_ERR_NULL;
    call->samplers = samplers;
    if (!call->batch.params)
        return TKD_OK;
    call->defaults = tkd_default_params();
    return tkd_expect_params(call, count);
}

static tkd_status read_step(const tkd_call *call, size_t index, uint32_t draws, tkd_params *step) {
    tkd_status status = read_set(&call->batch, index, draws, step);
    if (status == TKD_OK && !tkd_is_for_a_step(step, &call->defaults))
        status = TKD_ERR_STEP_PARAMS;
    return status == TKD_OK ? tkd_validate_step(step, call->batch.vocab, draws) : status;
}

tkd_status tkd_call_sampler(const tkd_call *call, size_t index, uint32_t draws, size_t accepts,
                            tkd_params *params) {
    tkd_sampler *sampler = tkd_claimed_sampler(call, call->samplers, index);
    if (!sampler) {
        *params = tkd_default_params();
        return TKD_ERR_SAMPLER;
    }
    return tkd_call_with_sampler(call, index, sampler, draws, accepts, params);
}

tkd_status tkd_call_with_sampler(const tkd_call *call, size_t index, tkd_sampler *sampler,
                                 uint32_t draws, size_t accepts, tkd_params *params) {
    tkd_params step;
    tkd_status status = call->batch.params ? read_step(call, index, draws, &step) : TKD_OK;
    if (status != TKD_OK) {
        tkd_next_params(sampler, params);
        return status;
    }
    return tkd_sampler_row(sampler, call->batch.params ? &step : NULL, call->batch.vocab, accepts,
                           params);
}

tkd_status tkd_run_call(tkd_context *context, const tkd_call *call) {
    size_t count = call->samplers ? call->work.items : 0;
    tkd_claim_samplers(call, call->samplers, count);
    tkd_status status = tkd_run(context, &call->work);
    tkd_release_samplers(call, call->samplers, count);
    return status;
}

tkd_status tkd_supply_seed(tkd_params *params, bool draws) {
    bool is_seeded = !tkd_lacks_seed(params, draws) || tkd_system_seed(&params->seed);
    return is_seeded ? TKD_OK : TKD_ERR_NO_SEED;
}

tkd_status tkd_call_slice(const tkd_call *call, size_t row, const tkd_params *params, void *scratch,
                          tkd_request *request) {
    const void *logits = tkd_row_logits(&call->batch, row);
    *request = (tkd_request){.logits = logits,
                             .dtype = call->batch.dtype,
                             .vocab = call->batch.vocab,
                             .mask_limit = TKD_LOW_LOGIT,
                             .params = params,
                             .next_logits = logits,
                             .passes = call->backend->passes,
                             .scratch = scratch};
    return logits ? TKD_OK : tkd_why_no_logits(&call->batch, row);
}

tkd_status tkd_call_position(const tkd_call *call, size_t row, const tkd_params *params,
                             tkd_ids draft, void *scratch, tkd_request *request) {
    tkd_status status = tkd_call_slice(call, row, params, scratch, request);
    request->draft = draft;
    if (status == TKD_OK)
        status = tkd_settle_position(request);
    if (status == TKD_OK)
        request->mask_limit = call->backend->algorithm->mask_limit(request);
    return status;
}

tkd_status tkd_call_request(const tkd_call *call, size_t row, const tkd_params *params,
                            void *scratch, tkd_request *request) {
    return tkd_call_position(call, row, params, (tkd_ids){NULL, 0}, scratch, request);
}
