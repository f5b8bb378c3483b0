/* One request's chain of draft tokens. */
#ifndef TKD_CHAIN_H
#define TKD_CHAIN_H

#include "call.h"

typedef struct {
    const tkd_call *call;
    const tkd_drafts *drafts;
    tkd_params params;
    size_t first_row;
    tkd_ids tokens;     /* without the padding */
    const float *probs; /* of the first token, or NULL */
    void *scratch;
} tkd_chain;

/* Whether this fails does not depend on the seed. */
tkd_status tkd_walk_chain(const tkd_chain *chain, int32_t *accepted, int32_t *next_token);

/* Writes one position's outputs, for the token that stands there. */
tkd_status tkd_report_chain(const tkd_chain *chain, size_t index, int32_t token,
                            const tkd_outputs *outputs);

#endif
