#include "forced.h"

#include "history_search.h"

size_t tkd_end_of_thinking(const tkd_params *params, int32_t ids[2 * TKD_MAX_THINKING]) {
    size_t count = 0;
    for (size_t i = 0; i < params->thinking_message.count; i++)
        ids[count++] = params->thinking_message.ids[i];
    for (size_t i = 0; i < params->thinking_end.count; i++)
        ids[count++] = params->thinking_end.ids[i];
    return count;
}

/* The ending goes on from as much of it as the history ends with, so it needs no state. */
static int32_t token_to_end_thinking(const tkd_request *request) {
    const tkd_params *params = request->params;
    size_t length = tkd_history_length(request);
    size_t first = tkd_find_last(request, params->thinking_start, 0, length);
    if (!first || length - first < (size_t)params->thinking_budget ||
        tkd_find_last(request, params->thinking_end, first, length))
        return -1;
    int32_t ending[2 * TKD_MAX_THINKING] = {0};
    size_t done = tkd_min_size(tkd_end_of_thinking(params, ending) - 1, length - first);
    while (!tkd_precede(request, (tkd_ids){ending, done}, length))
        done--;
    return ending[done];
}

int32_t tkd_forced_token(const tkd_request *request) {
    const tkd_params *params = request->params;
    size_t position = tkd_output_length(request);
    if (position < params->forced_output.count && params->forced_output.ids[position] >= 0)
        return params->forced_output.ids[position];
    return params->thinking_budget >= 0 ? token_to_end_thinking(request) : -1;
}

static void write_certain_logprobs(const tkd_request *request, const tkd_outputs *outputs,
                                   bool is_forced_token) {
    if (outputs->logprobs && is_forced_token)
        *outputs->logprobs = 0;
    if (outputs->ranks && is_forced_token)
        *outputs->ranks = 1;
    if (outputs->top_n) {
        *outputs->top_ids = request->forced_token;
        *outputs->top_logprobs = 0;
    }
    for (size_t i = 0; i < outputs->query_width; i++)
        if (request->params->query.ids[i] == request->forced_token)
            outputs->query_logprobs[i] = 0;
}

/* Scores the token in a row with no steps. A row with no finite logit leaves the outputs blank. */
static tkd_status write_raw_logprobs(const tkd_algorithm *algorithm, const tkd_request *request,
                                     const tkd_outputs *outputs, int32_t token) {
    tkd_params plain = {.rules = (request->params->rules & TKD_RULE_RANK_COUNTS_TIES) |
                                 TKD_RULE_TOLERATE_NON_FINITE,
                        .temperature = 1,
                        .top_p = 1,
                        .typical_p = 1,
                        .repetition_penalty = 1,
                        .allowed.count = TKD_ALL,
                        .query = request->params->query};
    tkd_request raw = *request;
    raw.params = &plain;
    raw.given_token = &token;
    tkd_outputs logprobs = *outputs;
    logprobs.draws = 1;
    logprobs.kept_width = 0;
    logprobs.kept_counts = NULL;
    logprobs.probs = NULL;
    tkd_status status = algorithm->sample(&raw, &logprobs);
    return status == TKD_ERR_NO_TOKEN ? TKD_OK : status;
}

static void write_distribution(const tkd_request *request, const tkd_outputs *outputs) {
    if (outputs->kept_counts)
        *outputs->kept_counts = 1;
    if (outputs->kept_width) {
        *outputs->kept_ids = request->forced_token;
        *outputs->kept_probs = 1;
    }
    if (outputs->probs) {
        memset(outputs->probs, 0, request->vocab * sizeof *outputs->probs);
        outputs->probs[request->forced_token] = 1;
    }
}

tkd_status tkd_report_forced(const tkd_algorithm *algorithm, const tkd_request *request,
                             const tkd_outputs *outputs) {
    int32_t token = request->given_token ? *request->given_token : request->forced_token;
    tkd_status status = TKD_OK;
    write_distribution(request, outputs);
    if (tkd_forced_reads_logits(request->params, outputs))
        status = write_raw_logprobs(algorithm, request, outputs, token);
    else if (tkd_wants_logprobs(request->params, outputs))
        write_certain_logprobs(request, outputs, token == request->forced_token);
    for (uint32_t draw = 0; outputs->tokens && draw < outputs->draws; draw++) {
        outputs->tokens[draw] = token;
        if (outputs->logprobs)
            outputs->logprobs[draw] = *outputs->logprobs;
        if (outputs->ranks)
            outputs->ranks[draw] = *outputs->ranks;
    }
    return status;
}
