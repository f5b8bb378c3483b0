/* tkd_score: a row runs as for tkd_sample, with a given token instead of the draw. */
#include "score.h"

#include "../params/outputs.h"
#include "gradient.h"

tkd_status tkd_score_token(const tkd_score_call *scoring, size_t row, tkd_params *params,
                           tkd_sampler *sampler, void *scratch) {
    const tkd_call *call = &scoring->call;
    int32_t token = scoring->tokens[row], copy;
    params->rules = tkd_rules_for_scores(params->rules);
    tkd_request request;
    tkd_status status = tkd_check_row_outputs(&scoring->outputs, row, params);
    if (status == TKD_OK)
        status = tkd_call_request(call, row, params, scratch, &request);
    if (status != TKD_OK)
        return status;
    if (!tkd_is_token(token, request.vocab))
        return TKD_ERR_TOKEN;
    tkd_outputs outputs = tkd_row_outputs(&scoring->outputs, row, request.vocab, params);
    outputs.tokens = outputs.tokens ? outputs.tokens : &copy;
    request.given_token = &token;
    if (sampler)
        tkd_ask_for_states(sampler, &outputs);
    status = tkd_sample_position(call->backend->algorithm, &request, &outputs);
    if (status == TKD_OK && scoring->outputs.gradient)
        status = tkd_write_gradient(&scoring->call, &scoring->outputs, row, &request);
    if (status == TKD_OK && sampler)
        tkd_note_draw(sampler, &outputs);
    return status;
}

void tkd_blank_score(const tkd_score_call *scoring, size_t row, tkd_status status) {
    tkd_blank_row(&scoring->outputs, row, scoring->call.batch.vocab, &(tkd_params){0});
    if (status == TKD_OK && scoring->outputs.logprobs)
        scoring->outputs.logprobs[row] = 0;
    if (scoring->outputs.gradient)
        tkd_zero_gradient(&scoring->call, &scoring->outputs, row);
}

static tkd_status score_row(const tkd_work *work, size_t row, size_t next, void *scratch) {
    (void)next;
    const tkd_score_call *scoring = (const tkd_score_call *)work;
    if (tkd_skips_row(scoring->tokens[row])) {
        tkd_blank_score(scoring, row, TKD_OK);
        return TKD_OK;
    }
    tkd_params params;
    tkd_status status = tkd_call_params(&scoring->call, row, 0, &params);
    if (status == TKD_OK)
        status = tkd_supply_seed(&params, false);
    if (status == TKD_OK)
        status = tkd_score_token(scoring, row, &params, NULL, scratch);
    if (status != TKD_OK)
        tkd_blank_score(scoring, row, status);
    return status;
}

tkd_status tkd_read_scoring(tkd_score_call *scoring, const int32_t *tokens,
                            const tkd_outputs *outputs) {
    const tkd_call *call = &scoring->call;
    scoring->tokens = tokens;
    tkd_status status =
        tkd_read_score_outputs(&scoring->outputs, outputs, call->rows, call->batch.vocab);
    if (status == TKD_OK && scoring->outputs.gradient)
        status = tkd_expect_gradient(&scoring->call, &scoring->outputs);
    return status == TKD_OK && !tokens && call->rows ? TKD_ERR_NULL : status;
}

tkd_status tkd_score(tkd_context *context, const tkd_batch *batch, const int32_t *tokens,
                     const tkd_outputs *outputs) {
    tkd_score_call scoring;
    tkd_call *call = &scoring.call;
    tkd_status status = tkd_begin_call(call, context, batch);
    if (status == TKD_OK)
        status = tkd_expect_params(call, call->rows);
    if (status == TKD_OK)
        status = tkd_read_scoring(&scoring, tokens, outputs);
    if (status != TKD_OK)
        return status;
    call->work.run = score_row;
    call->work.status = scoring.outputs.status;
    return tkd_run(context, &call->work);
}
