/* One request's chain, or tree, of draft tokens. */
#ifndef TKD_CHAIN_H
#define TKD_CHAIN_H

#include "call.h"

typedef struct {
    const tkd_call *call;
    const tkd_drafts *drafts;
    tkd_params params;
    size_t first_row;
    tkd_ids tokens;         /* without the padding */
    const float *probs;     /* the first token's row of draft probabilities, or NULL */
    const int32_t *parents; /* NULL for a chain */
    /* If not NULL, a position's mask applies on top of params.bitmask, and the result goes here. */
    uint32_t *position_mask;
    void *scratch;
} tkd_chain;

/* The accepted draft tokens, and the token that follows them. */
typedef struct {
    size_t count;
    int32_t indices[TKD_MAX_DRAFT];
    int32_t tokens[TKD_MAX_DRAFT + 1];
} tkd_path;

/* The row, within the request, of the position after `depth` tokens of a path. */
static inline size_t tkd_row_on(const tkd_path *path, size_t depth) {
    return depth ? (size_t)path->indices[depth - 1] + 1 : 0;
}

/* Verifies the draft, and fills in `path`, which must start with a count of 0. */
tkd_status tkd_walk_draft(const tkd_chain *chain, tkd_path *path);

/* Writes the outputs of the position at `depth`, for the path's token there. */
tkd_status tkd_report_path(const tkd_chain *chain, const tkd_path *path, size_t depth,
                           const tkd_outputs *outputs);

#endif
