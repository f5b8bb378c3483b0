/* One beam's best continuations. */
#ifndef TKD_BEAM_H
#define TKD_BEAM_H

#include "request/request.h"

tkd_status tkd_continue_beam(const tkd_request *request, size_t *count, int32_t *ids,
                             float *logprobs);

#endif
