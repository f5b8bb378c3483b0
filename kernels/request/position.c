#include "position.h"

#include "forced.h"
#include "history_search.h"
#include "stops.h"

#define WATERMARK_MEMORY 8192 /* positions in which a context counts as a repeat, as in vLLM */

/* A context that came before would bring the same noise again, and so a loop. The seed then draws.
 */
static void find_watermark(tkd_request *request) {
    const tkd_params *params = request->params;
    size_t width = (size_t)params->watermark_width, length = tkd_history_length(request);
    int32_t context[TKD_MAX_WATERMARK_WIDTH];
    if (tkd_output_length(request) < width)
        return;
    for (size_t i = 0; i < width; i++)
        if ((context[i] = tkd_history_at(request, length - width + i)) < 0)
            return;
    size_t reach = tkd_min_size(tkd_output_length(request), WATERMARK_MEMORY + width);
    request->is_watermarked =
        !tkd_find_last(request, (tkd_ids){context, width}, length - reach, length - 1);
    request->watermark = tkd_watermark_of(params->watermark_key, context, (uint32_t)width);
}

tkd_status tkd_settle_position(tkd_request *request) {
    if (tkd_finish_of(request))
        return TKD_ERR_FINISHED;
    request->forced_token = tkd_may_force(request->params) ? tkd_forced_token(request) : -1;
    request->is_forced = request->forced_token >= 0;
    if (!tkd_has_watermark(request->params))
        return TKD_OK;
    if (request->params->watermark_key == TKD_KEY_NOT_SAVED)
        return TKD_ERR_NO_KEY;
    if (request->params->uniforms)
        return TKD_ERR_WATERMARK;
    find_watermark(request);
    return TKD_OK;
}

tkd_status tkd_sample_position(const tkd_algorithm *algorithm, const tkd_request *request,
                               const tkd_outputs *outputs) {
    tkd_status status = request->is_forced ? tkd_report_forced(algorithm, request, outputs)
                                           : algorithm->sample(request, outputs);
    if (status == TKD_OK)
        tkd_report_finish(request, outputs);
    return status;
}

tkd_status tkd_check_position(const tkd_algorithm *algorithm, const tkd_request *request) {
    return request->is_forced ? TKD_OK : algorithm->check(request);
}

void tkd_edit_position(const tkd_algorithm *algorithm, const tkd_request *request, float *edited) {
    if (!request->is_forced)
        algorithm->edit(request, edited);
    for (size_t id = 0; request->is_forced && id < request->vocab; id++)
        edited[id] = id == (size_t)request->forced_token ? 0 : -INFINITY;
}

tkd_status tkd_verify_position(const tkd_algorithm *algorithm, const tkd_request *request,
                               const tkd_proposal *proposal, tkd_verdict *verdict) {
    if (!request->is_forced)
        return algorithm->verify_token(request, proposal, verdict);
    bool matches = proposal->token == request->forced_token;
    *verdict = (tkd_verdict){
        .accepted = matches, .acceptable = matches, .replacement = request->forced_token};
    return TKD_OK;
}

tkd_status tkd_continue_position(const tkd_algorithm *algorithm, const tkd_request *request,
                                 size_t *count, int32_t *ids, float *logprobs) {
    if (tkd_has_watermark(request->params))
        return TKD_ERR_WATERMARK;
    if (!request->is_forced)
        return algorithm->continue_beam(request, count, ids, logprobs);
    *count = 1;
    *ids = request->forced_token;
    *logprobs = 0;
    return TKD_OK;
}
