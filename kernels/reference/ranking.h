/* The reference's row: a copy of the logits, and the survivors sorted by rank. */
#ifndef TKD_REFERENCE_RANKING_H
#define TKD_REFERENCE_RANKING_H

#include "request/request.h"

typedef struct {
    float key; /* what the last sort went by */
    float logit;
    int32_t id;
} ref_token;

typedef struct {
    const tkd_request *request;
    const tkd_params *params;
    float *logits;     /* by id */
    uint64_t *numbers; /* by id: counts, lengths or weights, as a step needs */
    ref_token *tokens; /* the survivors, by rank */
    ref_token *spare;
    size_t count;
    float temperature;
    bool has_infinities;
    bool has_run[TKD_MAX_ORDER + 1]; /* by step */
    tkd_scale unshaped_scale;        /* before adaptive-p */
    uint64_t unshaped_total;
} ref_row;

static inline tkd_scale ref_scale(const ref_row *row) {
    return (tkd_scale){row->tokens[0].logit, row->temperature};
}

static inline uint64_t ref_weight(const ref_row *row, size_t position) {
    return tkd_weight(ref_scale(row), row->tokens[position].logit);
}

/* Makes the tokens of row->logits the survivors. `tolerant` is TKD_RULE_TOLERATE_NON_FINITE. */
tkd_status tkd_ref_rank(ref_row *row, bool tolerant);

/* The larger key first, and then the smaller id. */
void tkd_ref_sort_by_key(ref_row *row);
void tkd_ref_sort_by_rank(ref_row *row);

/* ---- Sums over the survivors ---- */

uint64_t tkd_ref_total(const ref_row *row);
uint64_t tkd_ref_surprisal(const ref_row *row);
double tkd_ref_entropy(const ref_row *row);

/* How many survivors weigh at least `weight`. */
size_t tkd_ref_count_reaching(const ref_row *row, double weight);

#endif
