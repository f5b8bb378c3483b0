/* tkd_score: a row runs as for tkd_sample, with a given token instead of the draw. */
#include "../params/outputs.h"
#include "call.h"

typedef struct {
    tkd_call call;
    const int32_t *tokens;
    tkd_outputs outputs;
} score_call;

static tkd_status report_token(const score_call *scoring, size_t row, int32_t token,
                               const tkd_params *params, void *scratch) {
    const tkd_call *call = &scoring->call;
    tkd_request request;
    tkd_status status = tkd_check_row_outputs(&scoring->outputs, row, params);
    if (status == TKD_OK)
        status = tkd_call_request(call, row, params, scratch, &request);
    if (status != TKD_OK)
        return status;
    if (!tkd_is_token(token, request.vocab))
        return TKD_ERR_TOKEN;
    int32_t copy;
    tkd_outputs outputs = tkd_row_outputs(&scoring->outputs, row, request.vocab, params);
    outputs.tokens = outputs.tokens ? outputs.tokens : &copy;
    request.given_token = &token;
    return tkd_sample_position(call->backend->algorithm, &request, &outputs);
}

static tkd_status score_row(const tkd_work *work, size_t row, size_t next, void *scratch) {
    (void)next;
    const score_call *scoring = (const score_call *)work;
    int32_t token = scoring->tokens[row];
    bool skips = token == TKD_SKIP_ROW;
    tkd_params params = {0};
    tkd_status status = skips ? TKD_OK : tkd_call_params(&scoring->call, row, 0, &params);
    params.rules = tkd_rules_for_scores(params.rules);
    if (status == TKD_OK && !skips)
        status = tkd_supply_seed(&params, false);
    if (status == TKD_OK && !skips)
        status = report_token(scoring, row, token, &params, scratch);
    if (status != TKD_OK || skips)
        tkd_blank_row(&scoring->outputs, row, work->vocab, &params);
    if (skips && scoring->outputs.logprobs)
        scoring->outputs.logprobs[row] = 0;
    return status;
}

tkd_status tkd_score(tkd_context *context, const tkd_batch *batch, const int32_t *tokens,
                     const tkd_outputs *outputs) {
    score_call scoring = {.tokens = tokens};
    tkd_call *call = &scoring.call;
    tkd_status status = tkd_begin_call(call, context, batch);
    if (status == TKD_OK)
        status = tkd_expect_params(call, call->rows);
    if (status == TKD_OK)
        status = tkd_read_score_outputs(&scoring.outputs, outputs, call->rows, call->batch.vocab);
    if (status != TKD_OK)
        return status;
    if (!tokens && call->rows)
        return TKD_ERR_NULL;
    call->work.run = score_row;
    call->work.status = scoring.outputs.status;
    return tkd_run(context, &call->work);
}
