/* A row at its position in the output: what the history settles before any logit is read, and the
 * calls of an algorithm that heed it. */
#ifndef TKD_POSITION_H
#define TKD_POSITION_H

#include "request.h"

/* Completes a request whose parameters and draft are set. Fails one that has ended. */
tkd_status tkd_settle_position(tkd_request *request);

/* ---- As the functions of tkd_algorithm ---- */

tkd_status tkd_sample_position(const tkd_algorithm *algorithm, const tkd_request *request,
                               const tkd_outputs *outputs);
tkd_status tkd_check_position(const tkd_algorithm *algorithm, const tkd_request *request);
void tkd_edit_position(const tkd_algorithm *algorithm, const tkd_request *request, float *edited);
tkd_status tkd_verify_position(const tkd_algorithm *algorithm, const tkd_request *request,
                               const tkd_proposal *proposal, tkd_verdict *verdict);
tkd_status tkd_continue_position(const tkd_algorithm *algorithm, const tkd_request *request,
                                 size_t *count, int32_t *ids, float *logprobs);

#endif
