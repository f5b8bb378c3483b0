/* What a step that edits works on. An edited token's logit lives in a table by id, with a bit to
 * say so. So the cost follows the number of edits, and the caller's row is never copied. */
#ifndef TKD_EDITS_H
#define TKD_EDITS_H

#include "request/finite_masks.h"
#include "row/bitmap.h"
#include "row/scratch.h"

typedef struct {
    const tkd_request *request;
    const tkd_params *params;
    const tkd_scratch *scratch;
    float temperature; /* in force at this step; it scales what the step subtracts */
    uint64_t *visible; /* the tokens that no mask forbids */
    bool is_sparse;    /* few tokens are visible, so a step should skip the others */
    uint64_t *edited;
    float *logits; /* by id */
    int32_t *ids;  /* the edited tokens, each once */
    size_t count;
} tkd_edits;

/* Takes any id of the parameters. The functions below take local ids, of tokens in the slice. */
static inline void tkd_ban(tkd_edits *edits, int32_t given) {
    int32_t id = tkd_local_id(edits->request->first_id, given);
    if (tkd_is_token(id, edits->request->vocab))
        tkd_clear(edits->visible, id);
}

/* The token's logit so far, for the step to change. */
static inline float *tkd_logit_to_edit(tkd_edits *edits, int32_t id) {
    if (!tkd_has(edits->edited, id)) {
        tkd_set(edits->edited, id);
        edits->ids[edits->count++] = id;
        edits->logits[id] = tkd_input_logit(edits->request, (size_t)id);
    }
    return &edits->logits[id];
}

/* ---- For a step that counts tokens before it edits them. Each edited token has a counter. ---- */

typedef struct {
    uint64_t *edited;
    int32_t *ids;
    size_t count;
    uint32_t *counters; /* by id */
    const void *input;
    size_t input_size; /* of one logit */
    const float *logits;
} tkd_counting;

static inline tkd_counting tkd_start_counting(const tkd_edits *edits) {
    uint32_t *counters = edits->scratch->counters;
    for (size_t i = 0; i < edits->count; i++)
        counters[edits->ids[i]] = 0;
    return (tkd_counting){edits->edited,          edits->ids,
                          edits->count,           counters,
                          edits->request->logits, tkd_dtype_size(edits->request->dtype),
                          edits->logits};
}

/* Cache misses are most of the cost, so call this some tokens ahead. It takes any id, since a
 * prefetch never faults. */
static inline void tkd_prefetch_token(const tkd_counting *counting, int32_t id) {
    TKD_PREFETCH_TO_WRITE(tkd_past(counting->counters, (uint32_t)id * sizeof(uint32_t)));
    TKD_PREFETCH(tkd_past(counting->input, (uint32_t)id * counting->input_size));
    TKD_PREFETCH_TO_WRITE(tkd_past(counting->logits, (uint32_t)id * sizeof(float)));
}

/* Returns the token's counter, which the caller must then store. No branch depends on the id, since
 * a history would mispredict it. */
static inline uint32_t tkd_counter_of(tkd_counting *counting, int32_t id) {
    uint32_t is_new = !tkd_has(counting->edited, id);
    uint32_t ones_unless_new = is_new - 1;
    tkd_set(counting->edited, id);
    counting->ids[counting->count] = id;
    counting->count += is_new;
    return counting->counters[id] & ones_unless_new;
}

/* Gives the tokens that were counted their logits. */
static inline void tkd_stop_counting(tkd_edits *edits, const tkd_counting *counting) {
    const tkd_request request = *edits->request; /* a copy, which the stores leave alone */
    for (size_t i = edits->count; i < counting->count; i++)
        edits->logits[edits->ids[i]] = tkd_input_logit(&request, (size_t)edits->ids[i]);
    edits->count = counting->count;
}

#endif
