#include "gradient.h"

#include "../params/options.h"
#include "../params/outputs.h"

/* One row's gradient, once its distribution is known. */
typedef struct {
    const tkd_request *request;
    float *probs;
    tkd_slope slope;
    float at_token; /* what the scored token adds to the slope's part */
    void *to;
} derivative;

tkd_status tkd_expect_gradient(tkd_call *call, const tkd_outputs *all) {
    call->work.more_scratch = 2 * call->batch.vocab * sizeof(float);
    if (!tkd_valid_width(all->gradient_width, call->batch.rows, true))
        return TKD_ERR_OUTPUTS;
    for (size_t row = 0, least = 0; call->batch.row_indices && row < call->rows; row++) {
        size_t source = tkd_source_row(&call->batch, row);
        if (source < least)
            return TKD_ERR_OUTPUTS; /* two rows might write to one */
        least = source < call->batch.rows ? source + 1 : least;
    }
    return TKD_OK;
}

static void *row_of_gradient(const tkd_call *call, const tkd_outputs *all, size_t row,
                             size_t first_id) {
    row = tkd_source_row(&call->batch, row);
    return (char *)all->gradient +
           (row * all->gradient_width + first_id) * tkd_dtype_size(call->batch.dtype);
}

static void zero_from(const tkd_call *call, const tkd_outputs *all, size_t row, size_t first_id) {
    memset(row_of_gradient(call, all, row, first_id), 0,
           (all->gradient_width - first_id) * tkd_dtype_size(call->batch.dtype));
}

void tkd_zero_gradient(const tkd_call *call, const tkd_outputs *all, size_t row) {
    if (tkd_source_row(&call->batch, row) < call->batch.rows)
        zero_from(call, all, row, 0);
}

/* The parameters whose processed log-probabilities are those that the row reports. */
static tkd_params what_is_scored(const tkd_params *given) {
    tkd_params params = *given;
    if (tkd_logprob_kind_of(given) == TKD_RAW) {
        params = tkd_default_params();
        params.rules = TKD_RULE_TOLERATE_NON_FINITE;
    } else if (tkd_logprob_kind_of(given) == TKD_UNTRUNCATED) {
        tkd_turn_off_filters(&params);
        params.temperature = given->temperature > 0 ? given->temperature : 1;
    }
    params.rules &= ~(uint32_t)TKD_RULE_LOGPROBS_UNTRUNCATED;
    params.rules |= TKD_RULE_LOGPROBS_PROCESSED;
    return params;
}

/* Whether each kept logit is linear in its input, with the slope that this file knows. */
static bool is_linear(const tkd_params *params) {
    for (size_t i = 0; i < TKD_MAX_ORDER; i++)
        if (tkd_is_edit(params->order[i]))
            return false;
    return params->dynatemp_range == 0 && params->adaptive_target == 0;
}

static void write_entry(const derivative *row, int32_t id, float factor) {
    float value = tkd_gradient_at(row->slope, row->slope.logarithm != 0, row->probs[id]);
    value += id == *row->request->given_token ? row->at_token : 0;
    tkd_store_as(row->request->dtype, row->to, (size_t)id, value * factor);
}

static void write_repeated(const derivative *row, const float *biased, int32_t id) {
    float penalty = row->request->params->repetition_penalty;
    if (tkd_is_token(id, row->request->vocab))
        write_entry(row, id, biased[id] < 0 ? penalty : 1 / penalty);
}

/* The repetition penalty multiplies a negative logit and divides any other, after an early bias. */
static void heed_repetition(const derivative *row, const tkd_algorithm *algorithm) {
    const tkd_request *request = row->request;
    const tkd_params *params = request->params;
    tkd_params only_bias = tkd_default_params();
    only_bias.bias = params->bias;
    only_bias.bias_count = tkd_rule(params, TKD_RULE_BIAS_AFTER_PENALTIES) ? 0 : params->bias_count;
    tkd_request before = *request;
    before.params = &only_bias;
    float *biased = row->probs + request->vocab;
    algorithm->edit(&before, biased);

    bool with_prompt = !tkd_rule(params, TKD_RULE_REPETITION_SKIPS_PROMPT);
    for (size_t i = 0; params->counts && i < params->counts_count; i++)
        if (params->counts[i].in_output || (with_prompt && params->counts[i].in_prompt))
            write_repeated(row, biased, params->counts[i].id);
    size_t span = with_prompt ? tkd_history_length(request) : params->output.count;
    for (size_t age = 0; !params->counts && age < tkd_min_size(span, tkd_penalty_window(params));
         age++)
        write_repeated(row, biased, tkd_history_back(request, age));
}

tkd_status tkd_write_gradient(const tkd_call *call, const tkd_outputs *all, size_t row,
                              const tkd_request *given) {
    const tkd_algorithm *algorithm = call->backend->algorithm;
    float of_logprob = all->logprob_weights ? all->logprob_weights[row] : 0;
    float of_entropy = all->entropy_weights ? all->entropy_weights[row] : 0;
    tkd_params params = what_is_scored(given->params);
    if (!is_linear(&params))
        return TKD_ERR_GRADIENT;
    bool is_certain = params.temperature == 0 ||
                      (given->is_forced && tkd_logprob_kind_of(given->params) != TKD_RAW);
    if (is_certain || (of_logprob == 0 && of_entropy == 0) ||
        tkd_rule(given->params, TKD_RULE_SKIP_LOGPROBS)) {
        tkd_zero_gradient(call, all, row);
        return TKD_OK;
    }

    tkd_request request = *given;
    request.params = &params;
    int32_t token, best;
    float logprob, best_logprob, entropy = 0;
    tkd_outputs found = tkd_outputs_of(&token, NULL);
    found.probs = (float *)((char *)request.scratch + algorithm->scratch_bytes(request.vocab));
    found.logprobs = &logprob;
    found.entropy = of_entropy != 0 ? &entropy : NULL;
    found.top_n = 1;
    found.top_ids = &best;
    found.top_logprobs = &best_logprob;
    tkd_status status = algorithm->sample(&request, &found);
    /* Tokens at +inf share the mass, however they move. Only a forced row can have no token here.
     */
    if (status != TKD_OK ||
        tkd_load_logit(request.logits, request.dtype, (size_t)best) == INFINITY) {
        tkd_zero_gradient(call, all, row);
        return status == TKD_ERR_NO_TOKEN ? TKD_OK : status;
    }

    float temperature = params.temperature;
    derivative result = {
        .request = &request,
        .probs = found.probs,
        .slope = {(of_logprob + of_entropy * entropy) / temperature, of_entropy / temperature},
        .at_token = logprob > -INFINITY ? of_logprob / temperature : 0,
        .to = row_of_gradient(call, all, row, 0)};
    algorithm->write_gradient(&request, result.probs, result.slope, result.to);
    write_entry(&result, token, 1);
    if (params.repetition_penalty != 1)
        heed_repetition(&result, algorithm);
    zero_from(call, all, row, request.vocab);
    return TKD_OK;
}
