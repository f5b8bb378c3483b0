/* A row's candidates: the tokens still in the running.
 *
 * At first they are all the tokens of the view, and nothing is stored. The first step that cuts
 * them gathers those that can matter into a list, and later steps shorten that list (cuts.h). */
#ifndef TKD_ROW_H
#define TKD_ROW_H

#include "row/list.h"
#include "row/select.h"
#include "row/view.h"

/* How much of the list has been worked out. Each stage includes those before it. */
typedef enum { TKD_IN_VIEW, TKD_LISTED, TKD_WEIGHED, TKD_SUMMED } tkd_stage;

typedef struct tkd_row tkd_row;

struct tkd_row {
    const tkd_view *view;
    const tkd_view *first_view; /* `view`, before tkd_remove_from_view took tokens out of it */
    tkd_view *spare_view;       /* room for that function, or NULL */
    const tkd_params *params;
    const tkd_passes *passes;
    const tkd_scratch *scratch;
    /* The plan's look-ahead: a logit below which no token survives the next step. The function may
     * be NULL, and its floor holds only while the candidates are the whole view. */
    float (*next_floor)(const tkd_row *row);
    /* Nothing follows but one draw, so a step may keep the survivor that it takes, and no other. */
    bool only_token_matters;

    /* Steps read the fields below, and change them only through the functions here. */
    tkd_scale scale; /* max is the best candidate's logit */
    tkd_list list;
    tkd_stage stage;
    uint64_t total;
    bool view_is_weighed;  /* `total` and scratch->segment_ends are the view's, exactly */
    uint64_t former_total; /* as tkd_remember_weights found it */
    bool changed; /* the caller's logits no longer agree with the scan, so the row must fail */
};

void tkd_start_row(tkd_row *row, const tkd_view *view);

static inline bool tkd_is_listed(const tkd_row *row) { return row->stage != TKD_IN_VIEW; }

static inline tkd_status tkd_row_status(const tkd_row *row) {
    return row->changed ? TKD_ERR_CHANGED : TKD_OK;
}

/* -inf for a token that is no candidate. */
float tkd_candidate_logit(const tkd_row *row, int32_t id);

void tkd_set_temperature(tkd_row *row, float temperature);

/* ---- Listing ---- */

/* Makes the candidates the view's tokens that reach `floor`, whatever they were. */
void tkd_list_from_view(tkd_row *row, float floor);

/* Lists every candidate, unless the row is listed already. */
void tkd_list_all(tkd_row *row);

/* Lists at least the best `count` candidates, unless the row is listed already. */
void tkd_list_best(tkd_row *row, size_t count, bool with_ties);

/* Makes this token the only candidate, for only_token_matters. */
void tkd_list_one(tkd_row *row, int32_t id, float logit);

/* A copy of the row with a list that holds at least the candidates that reach `floor`, to look at
 * before any is cut. A row that is still a view has no list to lose. */
tkd_row tkd_preview(tkd_row *row, float floor);

/* Keeps the listed candidates inside a cut of `order`, or those outside it. */
void tkd_keep(tkd_row *row, const tkd_order *order, tkd_cut cut, bool outside);

/* Takes a few tokens out of a row that is still a view, and so lists none of the rest. `max` is the
 * best logit that is left. It uses up spare_view. */
void tkd_remove_from_view(tkd_row *row, tkd_ids removed, float max);

/* For a step that may have removed the best token: weights are relative to the best candidate. */
void tkd_find_max(tkd_row *row);

/* For a list that is a part of a row: weights are relative to the whole row's best. */
void tkd_set_max(tkd_row *row, float max);

/* ---- Weights ---- */

/* Lists and weighs the candidates, fills scratch->chunk_ends, and returns their total. */
uint64_t tkd_weigh(tkd_row *row);

/* The same total as tkd_weigh. It makes no list, unless that is the cheaper way. */
uint64_t tkd_total_weight(tkd_row *row);

/* The candidates' surprisal. It weighs as tkd_total_weight does, and sets row->total. */
uint64_t tkd_row_surprisal(tkd_row *row);

/* Weighs as tkd_row_surprisal does. */
double tkd_row_entropy(tkd_row *row);

/* Writes every token's fractional weight. False if it weighed a list instead, and wrote none. */
bool tkd_weigh_into(tkd_row *row, float *weights);

/* For a draw from other weights than the logits give: commits those written to list.weight, and
 * returns their total. If they are all 0, the logits' own weights come back. */
uint64_t tkd_commit_weights(tkd_row *row);

/* For a step that has written new logits to the list. */
void tkd_commit_logits(tkd_row *row);

/* For a last step that is about to change the logits: saves the candidates' weights. */
void tkd_remember_weights(tkd_row *row);

/* A candidate's probability by the weights that tkd_remember_weights saved. */
float tkd_former_probability(const tkd_row *row, int32_t id);

static inline tkd_prefix tkd_select_in(const tkd_row *row, tkd_order order, uint64_t target) {
    return tkd_select(row->passes, row->scratch, order, target);
}

#endif
