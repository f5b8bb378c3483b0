/* The options that end a request, and the ban of min_tokens. request/stops.c finds the end. */
#include "steps/lists.h"
#include "steps/step.h"

static const tkd_option options[] = {
    TKD_OPTION(min_tokens, TKD_ERR_STOPS, TKD_INTEGER_FROM(0), 0, "no stop before so many tokens"),
    TKD_OPTION(max_tokens, TKD_ERR_STOPS, TKD_INTEGER_FROM(0), 0,
               "end after so many; 0 is no limit"),
};

static const char *field_at_fault(const tkd_params *params, size_t vocab) {
    if (params->stop_ids.count && !tkd_valid_ids(params->stop_ids, vocab))
        return "stop_ids";
    if (params->stop_sequences.count &&
        !tkd_valid_sequences(params->stop_sequences, vocab, TKD_MAX_LIST))
        return "stop_sequences";
    return params->max_tokens > 0 && params->min_tokens > params->max_tokens ? "min_tokens" : NULL;
}

const tkd_step tkd_stops_step = {
    .options = TKD_OPTIONS(options),
    .field_at_fault = field_at_fault,
    .status = TKD_ERR_STOPS,
    .message =
        "stop_ids and stop_sequences must hold ids in the vocabulary, with no empty sequence, "
        "min_tokens must be at least 0, and max_tokens 0 or at least min_tokens",
    .is_on = tkd_has_stops,
    .reads_history = true,
};

static bool may_be_too_short(const tkd_params *params) {
    return params->stop_ids.count && params->output.count < (size_t)params->min_tokens;
}

static void ban(tkd_edits *edits) {
    const tkd_params *params = edits->params;
    if (tkd_output_length(edits->request) >= (size_t)params->min_tokens)
        return;
    for (size_t i = 0; i < params->stop_ids.count; i++)
        tkd_ban(edits, params->stop_ids.ids[i]);
}

const tkd_step tkd_min_tokens_step = {
    .is_on = may_be_too_short,
    .edit = ban,
    .only_lowers = tkd_always,
};
