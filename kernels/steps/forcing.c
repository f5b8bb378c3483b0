/* The options that force tokens. request/forced.c finds the token. */
#include "request/forced.h"
#include "request/history_search.h"
#include "steps/lists.h"
#include "steps/step.h"

static const char *forced_at_fault(const tkd_params *params, size_t vocab) {
    tkd_ids forced = params->forced_output;
    bool is_valid = tkd_valid_list(forced.ids, forced.count);
    for (size_t i = 0; is_valid && i < forced.count; i++)
        is_valid = forced.ids[i] == -1 || tkd_is_token(forced.ids[i], vocab);
    return is_valid ? NULL : "forced_output";
}

const tkd_step tkd_forced_step = {
    .field_at_fault = forced_at_fault,
    .status = TKD_ERR_FORCED,
    .message = "forced_output must be at most 16777216 ids, each in the vocabulary or -1",
    .is_on = tkd_may_force,
    .reads_history = true,
};

static const tkd_option options[] = {
    TKD_OPTION(thinking_budget, TKD_ERR_THINKING, TKD_INTEGER_FROM(-1), -1,
               "force the end of thinking after so many tokens"),
};

static bool is_on(const tkd_params *params) { return params->thinking_budget >= 0; }

static bool is_valid_sequence(tkd_ids ids, size_t vocab, bool is_needed) {
    return ids.count ? ids.count <= TKD_MAX_THINKING && tkd_valid_ids(ids, vocab) : !is_needed;
}

/* The budget would then never be done with. */
static bool ending_starts_again(const tkd_params *params) {
    int32_t ending[2 * TKD_MAX_THINKING];
    size_t count = tkd_end_of_thinking(params, ending);
    tkd_request as_history = {.params = &(tkd_params){.output = {ending, count}}};
    return tkd_find_last(&as_history, params->thinking_start, 0, count) != 0;
}

static const char *thinking_at_fault(const tkd_params *params, size_t vocab) {
    if (!is_valid_sequence(params->thinking_start, vocab, is_on(params)))
        return "thinking_start";
    if (!is_valid_sequence(params->thinking_end, vocab, is_on(params)))
        return "thinking_end";
    if (!is_valid_sequence(params->thinking_message, vocab, false))
        return "thinking_message";
    return is_on(params) && ending_starts_again(params) ? "thinking_start" : NULL;
}

const tkd_step tkd_thinking_step = {
    .options = TKD_OPTIONS(options),
    .field_at_fault = thinking_at_fault,
    .status = TKD_ERR_THINKING,
    .message = "thinking_budget must be -1, or at least 0 beside thinking_start and thinking_end; "
               "those and thinking_message must each be at most 256 ids in the vocabulary, and the "
               "message and the end must not hold the start",
    .is_on = is_on,
    .reads_history = true,
};
