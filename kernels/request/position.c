#include "position.h"

#include "forced.h"
#include "stops.h"

tkd_status tkd_settle_position(tkd_request *request) {
    if (tkd_finish_of(request))
        return TKD_ERR_FINISHED;
    request->forced_token = tkd_may_force(request->params) ? tkd_forced_token(request) : -1;
    request->is_forced = request->forced_token >= 0;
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
    if (!request->is_forced)
        return algorithm->continue_beam(request, count, ids, logprobs);
    *count = 1;
    *ids = request->forced_token;
    *logprobs = 0;
    return TKD_OK;
}
