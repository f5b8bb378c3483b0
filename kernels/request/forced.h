/* A token that the parameters force, whatever the logits say. */
#ifndef TKD_FORCED_H
#define TKD_FORCED_H

#include "request.h"

/* The next token of `forced_output`, or else of a thinking budget that has run out; or -1. */
int32_t tkd_forced_token(const tkd_request *request);

/* Writes the message and the end of thinking as one sequence, and returns its length. */
size_t tkd_end_of_thinking(const tkd_params *params, int32_t ids[2 * TKD_MAX_THINKING]);

/* Whether the outputs of a forced token depend on the logits. */
static inline bool tkd_forced_reads_logits(const tkd_params *params, const tkd_outputs *outputs) {
    return tkd_wants_logprobs(params, outputs) && tkd_logprob_kind_of(params) == TKD_RAW;
}

/* As an algorithm's `sample`. The token has all the mass, except in raw log-probabilities. */
tkd_status tkd_report_forced(const tkd_algorithm *algorithm, const tkd_request *request,
                             const tkd_outputs *outputs);

#endif
