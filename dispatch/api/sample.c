/* tkd_sample, its counterparts for samplers, tkd_probs and tkd_edit_logits. A row goes on to
 * kernels/driver/pipeline.c. */
#include "../params/options.h"
#include "../params/outputs.h"
#include "call.h"
#include "request/grammar_answers.h"

typedef struct {
    tkd_call call;
    tkd_outputs outputs;
    bool accepts; /* whether samplers accept what they draw */
} sample_call;

static tkd_status row_params(const sample_call *sampling, size_t row, tkd_params *params) {
    const tkd_call *call = &sampling->call;
    const tkd_outputs *all = &sampling->outputs;
    if (call->samplers)
        return tkd_call_sampler(call, row, 1, sampling->accepts, params);
    tkd_status status = tkd_call_params(call, row, all->tokens ? all->draws : 0, params);
    return status == TKD_OK ? tkd_supply_seed(params, all->tokens != NULL) : status;
}

static tkd_status sample_under_grammar(const tkd_call *call, size_t row, const tkd_request *request,
                                       const tkd_outputs *outputs) {
    const tkd_algorithm *algorithm = call->backend->algorithm;
    if (request->is_forced || !call->batch.grammars || !call->batch.grammars[row].check)
        return tkd_sample_position(algorithm, request, outputs);
    void *memory = (char *)request->scratch + algorithm->scratch_bytes(request->vocab);
    tkd_grammar_answers answers = tkd_start_answers(request, call->batch.grammars[row], memory);
    algorithm->ask_grammar(request, outputs, &answers);
    if (answers.has_failed)
        return TKD_ERR_GRAMMAR;
    tkd_params params = *request->params;
    params.bitmask = answers.certain;
    params.bitmask_words = answers.words;
    tkd_request masked = *request;
    masked.params = &params;
    return tkd_sample_position(algorithm, &masked, outputs);
}

static tkd_status draw_row(const sample_call *sampling, size_t row, const tkd_request *request) {
    const tkd_call *call = &sampling->call;
    tkd_outputs outputs = tkd_row_outputs(&sampling->outputs, row, request->vocab, request->params);
    if (!call->samplers)
        return sample_under_grammar(call, row, request, &outputs);
    tkd_sampler *sampler = call->samplers[row];
    tkd_ask_for_states(sampler, &outputs);
    tkd_status status = sample_under_grammar(call, row, request, &outputs);
    if (status != TKD_OK)
        return status;
    tkd_note_draw(sampler, &outputs);
    return sampling->accepts ? tkd_sampler_accept(sampler, outputs.tokens, 1) : TKD_OK;
}

static tkd_status sample_row(const tkd_work *work, size_t row, size_t next, void *scratch) {
    const sample_call *sampling = (const sample_call *)work;
    const tkd_call *call = &sampling->call;
    tkd_params params;
    tkd_request request;
    tkd_status status = row_params(sampling, row, &params);
    if (status == TKD_OK)
        status = tkd_check_row_outputs(&sampling->outputs, row, &params);
    if (status == TKD_OK)
        status = tkd_call_request(call, row, &params, scratch, &request);
    if (status == TKD_OK) {
        const void *next_logits = tkd_row_logits(&call->batch, next);
        request.next_logits = next_logits ? next_logits : request.logits;
        status = draw_row(sampling, row, &request);
    }
    if (status != TKD_OK)
        tkd_blank_row(&sampling->outputs, row, work->vocab, &params);
    return status;
}

static tkd_status run_sampling(tkd_context *context, sample_call *sampling) {
    sampling->call.work.run = sample_row;
    if (sampling->call.batch.grammars)
        sampling->call.work.more_scratch = tkd_answers_bytes(sampling->call.batch.vocab);
    sampling->call.work.status = sampling->outputs.status;
    return tkd_run_call(context, &sampling->call);
}

tkd_status tkd_sample(tkd_context *context, const tkd_batch *batch, const tkd_outputs *outputs) {
    sample_call sampling;
    tkd_call *call = &sampling.call;
    tkd_status status = tkd_begin_sampling(call, context, batch);
    if (status == TKD_OK)
        status = tkd_expect_params(call, call->rows);
    if (status == TKD_OK)
        status = tkd_read_outputs(&sampling.outputs, outputs, call->rows, call->batch.vocab);
    return status == TKD_OK ? run_sampling(context, &sampling) : status;
}

static tkd_status draw_with_samplers(tkd_context *context, const tkd_batch *batch,
                                     tkd_sampler *const *samplers, const tkd_outputs *outputs,
                                     bool accepts) {
    sample_call sampling;
    tkd_call *call = &sampling.call;
    sampling.accepts = accepts;
    tkd_status status = tkd_begin_sampling(call, context, batch);
    if (status == TKD_OK)
        status = tkd_expect_samplers(call, samplers, call->rows);
    if (status == TKD_OK)
        status = tkd_read_outputs(&sampling.outputs, outputs, call->rows, call->batch.vocab);
    if (status == TKD_OK)
        status = tkd_check_sampler_outputs(&sampling.outputs, call->rows);
    return status == TKD_OK ? run_sampling(context, &sampling) : status;
}

tkd_status tkd_sample_next(tkd_context *context, const tkd_batch *batch,
                           tkd_sampler *const *samplers, const tkd_outputs *outputs) {
    return draw_with_samplers(context, batch, samplers, outputs, true);
}

tkd_status tkd_draw_next(tkd_context *context, const tkd_batch *batch, tkd_sampler *const *samplers,
                         const tkd_outputs *outputs) {
    return draw_with_samplers(context, batch, samplers, outputs, false);
}

tkd_status tkd_probs(tkd_context *context, const tkd_batch *batch, float *probs,
                     tkd_status *status) {
    tkd_call call;
    tkd_status refusal = tkd_begin_sampling(&call, context, batch);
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
    tkd_drop_filters_from_order(&params);
    if (status == TKD_OK)
        status = tkd_call_request(&editing->call, row, &params, scratch, &request);
    float *edited = editing->edited + row * work->vocab;
    if (status == TKD_OK)
        tkd_edit_position(editing->call.backend->algorithm, &request, edited);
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
