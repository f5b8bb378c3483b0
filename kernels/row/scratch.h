/* One thread's memory. Each buffer has one purpose, and pages that no row needs stay unmapped. */
#ifndef TKD_SCRATCH_H
#define TKD_SCRATCH_H

#include "passes/passes.h"
#include "row/suffixes.h"

typedef struct {
    uint64_t *visible; /* a word per block */
    float *block_max;
} tkd_view_buffers;

typedef struct {
    /* ---- Views ---- */
    tkd_view_buffers edited_view;
    /* For contenders, a reduced view, late edits, raw log-probabilities and beams. */
    tkd_view_buffers second_view;
    tkd_list few;           /* the tokens of a short view; it has no weights */
    uint64_t *segment_ends; /* a view's running weight */
    double *rough_sums;     /* the scan's sum for each segment */
    uint64_t *rough_ends;   /* the part of segment_ends that is rough */
    int32_t *chosen_blocks; /* those that a gather reads */
    float *group_maxima;

    /* ---- Edits ---- */
    uint64_t *edited; /* a word per block */
    int32_t *edited_ids;
    /* A beam edits every token into its log-probability, and its other edits go on from there. */
    float *edited_logits; /* by id */
    uint32_t *counters;   /* for the length of one step */
    int32_t *match_lengths;
    uint64_t *spare_bitmap; /* DRY's breakers, or a reduced view's copy of `edited` */
    tkd_suffixes *suffixes;
    uint16_t *suffix_run_ends;

    /* ---- Candidates ---- */
    tkd_list candidates;
    uint64_t *chunk_ends;                /* the candidates' running weight */
    int32_t *ranking;                    /* the candidates' positions, by rank */
    float *model_logits, *model_weights; /* top-p's sketch of the row */
    uint64_t *model_chunk_ends;
    float *listed_block_max; /* the candidates' block maxima, for a Gumbel draw from a long list */
    uint32_t *leading_words; /* a Gumbel draw's leading word for each block */
    float *key_bounds;       /* a bound on each block's Gumbel keys */

    /* ---- For the length of one selection or sort ---- */
    float *range_keys, *range_weights; /* the part in which selection is still looking */
    size_t range_capacity;
    int32_t *sort_spare;
    size_t sort_capacity;
} tkd_scratch;

/* The longest allow list that is read in place of the row. */
static inline size_t tkd_short_list_limit(size_t vocab) { return vocab / 256 + 16; }

/* The most tokens that a short view holds. */
static inline size_t tkd_short_view_limit(size_t vocab) { return vocab / 32 + 64; }

size_t tkd_scratch_bytes(size_t vocab);
void tkd_lay_out_scratch(tkd_scratch *scratch, const tkd_request *request);

#endif
