/* Whether a request has ended. It follows from the output alone. */
#ifndef TKD_STOPS_H
#define TKD_STOPS_H

#include "request.h"

/* A TKD_FINISHED_ value, for the output as it stands. */
int32_t tkd_finish_of(const tkd_request *request);

/* The same, had `token` been appended. */
int32_t tkd_finish_after(const tkd_request *request, int32_t token);

/* Writes outputs->finished for the tokens that were drawn. */
void tkd_report_finish(const tkd_request *request, const tkd_outputs *outputs);

#endif
