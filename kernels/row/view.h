/* A view: the caller's logits under masks and edits, and a maximum per block. layers.h builds one
 * and scan.h finishes it. From then on it never changes: reduced.h makes a new one. */
#ifndef TKD_VIEW_H
#define TKD_VIEW_H

#include "math/floor.h"
#include "row/scratch.h"

typedef struct {
    const tkd_request *request;
    const tkd_scratch *scratch;
    const tkd_view_buffers *buffers;
    tkd_blocks blocks;
    size_t edit_count; /* of scratch->edited_ids */
    float max;
    tkd_rough rough;
    float rough_temperature; /* for which the scan took `rough`, or 0 if it did not */

    /* A view with either flag below offers only tkd_view_logit, tkd_view_copy and a gather of
     * everything. A short view also has floors. */
    bool is_short;       /* a short view: `few` lists all its tokens, and it has no block maxima */
    bool has_infinities; /* each +inf reads as 0, and every other logit as -inf */
    tkd_list few;
} tkd_view;

static inline size_t tkd_segments(const tkd_view *view) {
    return (view->request->vocab + TKD_SEGMENT - 1) / TKD_SEGMENT;
}

static inline bool tkd_view_is_input(const tkd_view *view) {
    return !view->blocks.visible && !view->is_short;
}

/* A logit as a view that has +inf tokens reads it. */
static inline float tkd_logit_among_infinities(float logit) {
    return logit == INFINITY ? 0 : -INFINITY;
}

float tkd_view_logit(const tkd_view *view, int32_t id);
void tkd_view_copy(const tkd_view *view, float *logits);

/* Copies a segment's blocks out, and returns how many tokens they have, padding included. */
size_t tkd_widen_segment(const tkd_view *view, size_t segment, float logits[TKD_SEGMENT]);

/* Lists the tokens that reach `floor`. Of those that tie with it, it may leave out any that are not
 * among the best `enough`. False if the best of them is not the view's maximum, because another
 * thread has written to the logits. A short view can be gathered into its own list. */
bool tkd_view_gather(const tkd_view *view, float floor, size_t enough, tkd_list *list);

/* A guess that few logits are finite, so that a list of them is cheaper to weigh than the view. */
bool tkd_view_is_sparse(const tkd_view *view);

/* ---- Floors, which let a gather pass over most blocks ---- */

/* A logit that at least `count` tokens reach, unless fewer are finite. */
float tkd_floor_of_best(const tkd_view *view, size_t count);

/* ---- Weights ---- */

/* Returns the total, and leaves a running sum for each segment in scratch->segment_ends.
 * `surprisal` may be NULL. */
uint64_t tkd_view_weight(const tkd_view *view, tkd_scale scale, uint64_t *surprisal);

/* As tkd_view_weight, and also writes each token's fractional weight. */
uint64_t tkd_view_weight_with_tail(const tkd_view *view, tkd_scale scale, float *weights);

#endif
