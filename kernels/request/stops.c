#include "stops.h"

#include "history_search.h"

/* For `token` at a position of the output. */
static int32_t finish_at(const tkd_request *request, size_t position, int32_t token) {
    const tkd_params *params = request->params;
    if (position >= (size_t)params->min_tokens) {
        for (size_t i = 0; i < params->stop_ids.count; i++)
            if (params->stop_ids.ids[i] == token)
                return TKD_FINISHED_STOP_ID;
        tkd_sequences stops = params->stop_sequences;
        const int32_t *ids = stops.ids;
        for (size_t i = 0; i < stops.count; ids += stops.lengths[i++]) {
            size_t lead = (size_t)stops.lengths[i] - 1;
            if (ids[lead] == token && lead <= position &&
                tkd_precede(request, (tkd_ids){ids, lead}, params->prompt.count + position))
                return TKD_FINISHED_STOP_SEQUENCE;
        }
    }
    bool is_full = params->max_tokens && position + 1 >= (size_t)params->max_tokens;
    return is_full ? TKD_FINISHED_MAX_TOKENS : TKD_NOT_FINISHED;
}

int32_t tkd_finish_of(const tkd_request *request) {
    size_t length = tkd_output_length(request);
    if (!length || !tkd_has_stops(request->params))
        return TKD_NOT_FINISHED;
    return finish_at(request, length - 1, tkd_history_back(request, 0));
}

int32_t tkd_finish_after(const tkd_request *request, int32_t token) {
    return finish_at(request, tkd_output_length(request), token);
}

void tkd_report_finish(const tkd_request *request, const tkd_outputs *outputs) {
    for (uint32_t draw = 0; outputs->finished && draw < outputs->draws; draw++)
        outputs->finished[draw] = tkd_finish_after(request, outputs->tokens[draw]);
}
