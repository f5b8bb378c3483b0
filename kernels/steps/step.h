/* How a step describes itself. Each has a file of its own, and a slot in table.c. */
#ifndef TKD_STEP_H
#define TKD_STEP_H

#include "row/edits.h"
#include "row/row.h"
#include "steps/option.h"

/* The best `count` tokens and, if `with_ties`, any that tie with the last of them. */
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
    /* For tkd_params.order. A step that a caller cannot move has no number and no name. */
    uint8_t number;
    const char *name;

    /* The step's parameters, which are checked whether or not it is on. */
    tkd_options options;
    /* Checks what the options' ranges cannot say. If it names a field, the row gets `status`. */
    const char *(*field_at_fault)(const tkd_params *params, size_t vocab);
    tkd_status status;
    const char *message; /* for `status`, unless it belongs to one option alone */

    /* Whether a row's parameters turn the step on. It is never run otherwise. */
    bool (*is_on)(const tkd_params *params);

    /* A step has either `edit` or `filter`. An edit changes logits before the scan, and a filter
     * comes after. An edit with a number can also come late, among the filters. A step with neither
     * only describes options, which request/position.c heeds. */
    void (*edit)(tkd_edits *edits);
    void (*filter)(tkd_row *row);

    /* ---- Hints for the plan. They only enable shortcuts, and may be left unset. `reads_history`
     * is the exception: a step that reads ids must set it. ---- */

    bool reads_history; /* it needs the history's ids, even where there are counts */
    bool keeps_prefix;  /* it keeps the best tokens, at least one, and changes no logit */
    /* Whether the scan should take rough sums, where this step is the first cut. */
    bool (*wants_rough_sums)(const tkd_params *params);
    /* Whether, under these parameters, an edit raises no logit and makes no NaN of a finite one.
     * Such an edit may run more than once, so one that searches the whole history leaves this
     * unset. */
    bool (*only_lowers)(const tkd_params *params);
    /* About how many tokens an edit would change, if it heeds tkd_edits.is_sparse. */
    size_t (*breadth)(const tkd_request *request);
    /* Whether, under these parameters, the step keeps the best token alone. */
    bool (*is_greedy)(const tkd_params *params);
    /* The temperature that the step sets, where it does nothing else; or 0. */
    float (*temperature)(const tkd_params *params);
    /* A logit below which no token survives the step, unless min_keep saves it. What the step keeps
     * must not depend on the tokens below. The function reads only the row's view, parameters and
     * scale. */
    float (*floor)(const tkd_row *row);
    /* For a step whose result depends only on the best tokens: which those are. */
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
