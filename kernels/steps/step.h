/* How a step describes itself. Each has a file of its own, and a place in table.c. */
#ifndef TKD_STEP_H
#define TKD_STEP_H

#include "row/edits.h"
#include "row/row.h"
#include "steps/option.h"

typedef struct {
    size_t count;
    bool with_ties;
} tkd_best;

/* A float that a step carries from token to token. */
typedef struct {
    const char *name;
    size_t in_params, in_outputs; /* the offsets of its field and of its array */
} tkd_state;

#define TKD_STATE(field)                                                                           \
    { #field, offsetof(tkd_params, field), offsetof(tkd_outputs, field) }

typedef struct {
    /* For tkd_params.order. A step that a caller cannot move has neither. */
    uint8_t number;
    const char *name;

    /* Its parameters, which are checked whether or not it is on. */
    tkd_options options;
    /* Checks what their ranges cannot say. A row that it refuses gets `status`, for `field`. */
    bool (*is_valid)(const tkd_params *params, size_t vocab);
    const char *field;
    tkd_status status;
    const char *message; /* for `status`, unless it belongs to one option alone */

    /* Whether a row's parameters turn it on. It is never run otherwise. */
    bool (*is_on)(const tkd_params *params);

    /* A step has one of these. An edit changes logits before the scan, and a filter comes after. An
     * edit with a number can also come late, among the filters. */
    void (*edit)(tkd_edits *edits);
    void (*filter)(tkd_row *row);

    /* ---- What the plan may assume of it. Leaving one out is always safe, but for the first. ----
     */

    bool reads_history;    /* the ids themselves, even where there are counts */
    bool keeps_prefix;     /* of the ranks, of at least one token, and changes no logit */
    bool wants_rough_sums; /* of the scan, where it is the first to cut */
    /* Whether, under these parameters, an edit raises no logit and makes no NaN of a finite one. It
     * may then run twice, so one that searches the whole history does not say so. */
    bool (*only_lowers)(const tkd_params *params);
    /* About how many tokens an edit would change, if it heeds tkd_edits.is_sparse. */
    size_t (*breadth)(const tkd_request *request);
    /* Whether, under these parameters, it keeps the best token alone. */
    bool (*is_greedy)(const tkd_params *params);
    /* The temperature that it sets, where it does nothing else; or 0. */
    float (*temperature)(const tkd_params *params);
    /* A logit below which no token survives it, but for min_keep. What it keeps must not depend on
     * the tokens below. It reads only the row's view, parameters and scale. */
    float (*floor)(const tkd_row *row);
    /* The best tokens, where what it keeps depends on no others. */
    tkd_best (*reads_best)(const tkd_params *params);

    /* For a step with state, which table.c lists. `learn` writes the state after each draw. */
    tkd_state state;
    void (*learn)(tkd_row *row, const tkd_outputs *outputs);
} tkd_step;

static inline bool tkd_always(const tkd_params *params) {
    (void)params;
    return true;
}

#endif
