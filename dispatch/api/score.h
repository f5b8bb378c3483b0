/* What tkd_score and tkd_replay share. */
#ifndef TKD_SCORE_H
#define TKD_SCORE_H

#include "call.h"

typedef struct {
    tkd_call call;
    const int32_t *tokens;
    tkd_outputs outputs;
} tkd_score_call;

/* Reads the outputs of a call that has begun. */
tkd_status tkd_read_scoring(tkd_score_call *scoring, const int32_t *tokens,
                            const tkd_outputs *outputs);

/* Scores a row's token under valid parameters. A sampler, if not NULL, notes it as a draw. */
tkd_status tkd_score_token(const tkd_score_call *scoring, size_t row, tkd_params *params,
                           tkd_sampler *sampler, void *scratch);

/* Fills the outputs of a row that was skipped, if `status` is TKD_OK, or else has failed. */
void tkd_blank_score(const tkd_score_call *scoring, size_t row, tkd_status status);

#endif
