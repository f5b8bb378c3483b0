/* Sparse edits. An edited token's logit lives in a table by id, with a bit to say so, so the cost
 * follows the number of edits and the caller's row is never copied. */
#ifndef TKD_EDITS_H
#define TKD_EDITS_H

#include "pipeline/row.h"

static inline uint64_t tkd_bit(int32_t id) { return (uint64_t)1 << (uint32_t)id % TKD_BLOCK; }
static inline size_t tkd_word(int32_t id) { return (uint32_t)id / TKD_BLOCK; }
static inline bool tkd_has(const uint64_t *bitmap, int32_t id) {
    return (bitmap[tkd_word(id)] & tkd_bit(id)) != 0;
}

static inline int32_t *tkd_edited_ids(const tkd_row *row) { return (int32_t *)row->scratch.logit; }
static inline float *tkd_edited_logits(const tkd_row *row) { return row->scratch.weight; }
static inline uint32_t *tkd_counters(const tkd_row *row) { return (uint32_t *)row->scratch.id; }

/* Gives a token its entry in the table, and a counter of 0, unless it has them. */
static inline void tkd_touch(tkd_row *row, int32_t id) {
    if (tkd_has(row->scratch.edited, id))
        return;
    row->scratch.edited[tkd_word(id)] |= tkd_bit(id);
    tkd_edited_ids(row)[row->edit_count++] = id;
    tkd_edited_logits(row)[id] = tkd_load_logit(row->view.logits, row->view.dtype, (size_t)id);
    tkd_counters(row)[id] = 0;
}

static inline void tkd_ban(tkd_row *row, int32_t id) {
    row->scratch.visible[tkd_word(id)] &= ~tkd_bit(id);
}

#endif
