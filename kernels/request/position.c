#include "position.h"

#include "stops.h"

tkd_status tkd_settle_position(tkd_request *request) {
    if (tkd_finish_of(request))
        return TKD_ERR_FINISHED;
    return TKD_OK;
}

tkd_status tkd_sample_position(const tkd_algorithm *algorithm, const tkd_request *request,
                               const tkd_outputs *outputs) {
    tkd_status status = algorithm->sample(request, outputs);
    if (status == TKD_OK)
        tkd_report_finish(request, outputs);
    return status;
}
