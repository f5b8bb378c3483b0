/* tkd_sample, tkd_probs and tkd_edit_logits. A row goes on to kernels/pipeline/pipeline.c. */
#include "call.h"
#include "structs.h"

typedef struct {
    tkd_call call;
    tkd_outputs outputs;
} sample_call;

/* These return one row's part of an output array, filled with what a failed row holds. */
static int32_t *row_ints(int32_t *array, size_t row, size_t width, int32_t blank) {
    for (size_t i = 0; array && i < width; i++)
        array[row * width + i] = blank;
    return array ? array + row * width : NULL;
}

static float *row_floats(float *array, size_t row, size_t width, float blank) {
    for (size_t i = 0; array && i < width; i++)
        array[row * width + i] = blank;
    return array ? array + row * width : NULL;
}

static tkd_outputs row_outputs(const tkd_outputs *all, size_t row, size_t vocab, float mu) {
    tkd_outputs own = *all;
    own.tokens = row_ints(all->tokens, row, all->draws, -1);
    own.logprobs = row_floats(all->logprobs, row, all->draws, -INFINITY);
    own.ranks = row_ints(all->ranks, row, all->draws, 0);
    own.top_ids = row_ints(all->top_ids, row, all->top_n, -1);
    own.top_logprobs = row_floats(all->top_logprobs, row, all->top_n, -INFINITY);
    own.query_logprobs = row_floats(all->query_logprobs, row, all->query_width, -INFINITY);
    own.kept_ids = row_ints(all->kept_ids, row, all->kept_width, -1);
    own.kept_probs = row_floats(all->kept_probs, row, all->kept_width, 0);
    own.kept_counts = row_ints(all->kept_counts, row, 1, 0);
    own.mirostat_mu = row_floats(all->mirostat_mu, row, all->draws, mu);
    own.probs = all->probs ? all->probs + row * vocab : NULL; /* too long to fill twice */
    return own;
}

static tkd_status sample_row(const tkd_work *work, size_t row, size_t next, void *scratch) {
    const sample_call *sampling = (const sample_call *)work;
    const tkd_call *call = &sampling->call;
    const tkd_outputs *all = &sampling->outputs;
    tkd_params params;
    tkd_request request;
    params.mirostat_mu = 0;
    tkd_status status = tkd_call_params(call, row, all->tokens ? all->draws : 0, &params);
    tkd_outputs outputs = row_outputs(all, row, work->vocab, params.mirostat_mu);
    if (status == TKD_OK && all->query_width && params.query.count > all->query_width)
        status = TKD_ERR_QUERY;
    if (status == TKD_OK)
        status = tkd_call_request(call, row, &params, scratch, &request);
    if (status == TKD_OK) {
        const void *next_logits = tkd_call_logits(call, next);
        request.next_logits = next_logits ? next_logits : request.logits;
        status = call->backend->algorithm->sample(&request, &outputs);
    }
    if (status != TKD_OK)
        row_floats(all->probs, row, work->vocab, 0);
    return status;
}

static bool valid_width(size_t width, size_t rows, bool has_arrays) {
    return !width ||
           (width <= TKD_MAX_VOCAB && rows <= PTRDIFF_MAX / 4 / width && (has_arrays || !rows));
}

static bool valid_outputs(const tkd_outputs *outputs, size_t rows, size_t vocab) {
    bool needs_tokens = outputs->logprobs || outputs->ranks || outputs->mirostat_mu;
    return outputs->draws >= 1 && outputs->draws <= TKD_MAX_DRAWS &&
           valid_width(outputs->draws, rows, outputs->tokens || !needs_tokens) &&
           valid_width(outputs->top_n, rows, outputs->top_ids && outputs->top_logprobs) &&
           valid_width(outputs->query_width, rows, outputs->query_logprobs != NULL) &&
           valid_width(outputs->kept_width, rows, outputs->kept_ids && outputs->kept_probs) &&
           valid_width(outputs->probs ? vocab : 0, rows, true);
}

tkd_status tkd_sample(tkd_context *context, const tkd_batch *batch, const tkd_outputs *outputs) {
    sample_call sampling = {.outputs = tkd_outputs_of(NULL, NULL)};
    tkd_call *call = &sampling.call;
    tkd_status status = tkd_begin_call(call, context, batch);
    if (status == TKD_OK)
        status = tkd_expect_params(call, call->rows);
    if (status == TKD_OK)
        status = tkd_read_struct(&sampling.outputs, sizeof sampling.outputs, outputs,
                                 offsetof(tkd_outputs, logprobs));
    if (status != TKD_OK)
        return status;
    if (!valid_outputs(&sampling.outputs, call->rows, call->batch.vocab))
        return TKD_ERR_OUTPUTS;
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
    if (status == TKD_OK)
        editing->call.backend->algorithm->edit(&request, editing->edited + row * work->vocab);
    else
        row_floats(editing->edited, row, work->vocab, -INFINITY);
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
    if (!valid_width(call->batch.vocab, call->rows, edited != NULL))
        return edited ? TKD_ERR_BATCH : TKD_ERR_NULL;
    call->work.run = edit_row;
    call->work.status = status;
    return tkd_run(context, &call->work);
}
