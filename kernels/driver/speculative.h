/* One position of speculative decoding. tkd_algorithm says what each function does. */
#ifndef TKD_SPECULATIVE_H
#define TKD_SPECULATIVE_H

#include "passes/passes.h"
#include "request/request.h"

tkd_status tkd_verify_token(const tkd_request *request, const tkd_proposal *proposal,
                            tkd_verdict *verdict);
bool tkd_draft_mass(const tkd_passes *passes, const float *probs, size_t count, uint64_t *mass);

#endif
