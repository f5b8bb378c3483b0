/* tkd_sample, tkd_probs and tkd_edit_logits. A row goes on to kernels/driver/pipeline.c. */
#include "call.h"
#include "outputs.h"

typedef struct {
    tkd_call call;
    tkd_outputs outputs;
} sample_call;

static tkd_status sample_row(const tkd_work *work, size_t row, size_t next, void *scratch) {
    const sample_call *sampling = (const sample_call *)work;
    const tkd_call *call = &sampling->call;
    const tkd_outputs *all = &sampling->outputs;
    tkd_params params;
    tkd_request request;
    tkd_status status = tkd_call_params(call, row, all->tokens ? all->draws : 0, &params);
    if (status == TKD_OK)
        status = tkd_supply_seed(&params, all->tokens != NULL);
    if (status == TKD_OK)
        status = tkd_check_row_outputs(all, row, &params);
    if (status == TKD_OK)
        status = tkd_call_request(call, row, &params, scratch, &request);
    if (status == TKD_OK) {
        const void *next_logits = tkd_row_logits(&call->batch, next);
        request.next_logits = next_logits ? next_logits : request.logits;
        tkd_outputs outputs = tkd_row_outputs(all, row, work->vocab, &params);
        status = call->backend->algorithm->sample(&request, &outputs);
    }
    if (status != TKD_OK)
        tkd_blank_row(all, row, work->vocab, &params);
    return status;
}

tkd_status tkd_sample(tkd_context *context, const tkd_batch *batch, const tkd_outputs *outputs) {
    sample_call sampling;
    tkd_call *call = &sampling.call;
    tkd_status status = tkd_begin_call(call, context, batch);
    if (status == TKD_OK)
        status = tkd_expect_params(call, call->rows);
    if (status == TKD_OK)
        status = tkd_read_outputs(&sampling.outputs, outputs, call->rows, call->batch.vocab);
    if (status != TKD_OK)
        return status;
    call->work.run = sample_row;
    call->work.status = sampling.outputs.status;
    return tkd_run(context, &call->work);
}

tkd_status tkd_probs(tkd_context *context, const tkd_batch *batch, float *probs,
                     tkd_status *status) {
    tkd_call call;
    tkd_status refusal = tkd_begin_call(&call, context, batch);
    if (refusal == TKD_OK && !probs && call.rows)
        refusal = TKD_ERR_NULL;
    tkd_outputs outputs = tkd_outputs_of(NULL, status);
    outputs.probs = probs;
    return refusal == TKD_OK ? tkd_sample(context, batch, &outputs) : refusal;
}

typedef struct {
    tkd_call call;
    float *edited;
} edit_call;

static tkd_status edit_row(const tkd_work *work, size_t row, size_t next, void *scratch) {
    (void)next;
    const edit_call *editing = (const edit_call *)work;
    tkd_params params;
    tkd_request request;
    tkd_status status = tkd_call_params(&editing->call, row, 0, &params);
    if (status == TKD_OK)
        status = tkd_call_request(&editing->call, row, &params, scratch, &request);
    float *edited = editing->edited + row * work->vocab;
    if (status == TKD_OK)
        editing->call.backend->algorithm->edit(&request, edited);
    for (size_t id = 0; status != TKD_OK && id < work->vocab; id++)
        edited[id] = -INFINITY;
    return status;
}

tkd_status tkd_edit_logits(tkd_context *context, const tkd_batch *batch, float *edited,
                           tkd_status *status) {
    edit_call editing = {.edited = edited};
    tkd_call *call = &editing.call;
    tkd_status refusal = tkd_begin_call(call, context, batch);
    if (refusal == TKD_OK)
        refusal = tkd_expect_params(call, call->rows);
    if (refusal != TKD_OK)
        return refusal;
    if (!tkd_valid_width(call->batch.vocab, call->rows, edited != NULL))
        return edited ? TKD_ERR_BATCH : TKD_ERR_NULL;
    call->work.run = edit_row;
    call->work.status = status;
    return tkd_run(context, &call->work);
}
