/* Sparse edits. An edited token's logit lives in a table by id, with a bit to say so, so the cost
 * follows the number of edits and the caller's row is never copied. */
#ifndef TKD_EDITS_H
#define TKD_EDITS_H

#include "row/row.h"

static inline uint64_t tkd_bit(int32_t id) { return (uint64_t)1 << (uint32_t)id % TKD_BLOCK; }
static inline size_t tkd_word(int32_t id) { return (uint32_t)id / TKD_BLOCK; }
static inline bool tkd_has(const uint64_t *bitmap, int32_t id) {
    return (bitmap[tkd_word(id)] & tkd_bit(id)) != 0;
}

static inline int32_t *tkd_edited_ids(const tkd_row *row) { return (int32_t *)row->scratch.logit; }
static inline float *tkd_edited_logits(const tkd_row *row) { return row->scratch.weight; }

/* Gives a token its entry in the table, unless it has one. */
static inline void tkd_touch(tkd_row *row, int32_t id) {
    if (tkd_has(row->scratch.edited, id))
        return;
    row->scratch.edited[tkd_word(id)] |= tkd_bit(id);
    tkd_edited_ids(row)[row->edit_count++] = id;
    tkd_edited_logits(row)[id] = tkd_load_logit(row->view.logits, row->view.dtype, (size_t)id);
}

/* While a step counts, each entry of the table holds a counter, and the logits wait in the order
 * of `ids`. A second table would double the cache misses, which are most of the cost. */
typedef struct {
    const void *source;
    uint32_t dtype;
    uint64_t *edited;
    float *table, *waiting;
    int32_t *ids;
    size_t count;
    size_t vocab;
} tkd_counters;

static inline uint32_t tkd_counter(const tkd_counters *counters, int32_t id) {
    uint32_t counter;
    memcpy(&counter, counters->table + id, sizeof counter);
    return counter;
}

static inline void tkd_set_counter(const tkd_counters *counters, int32_t id, uint32_t counter) {
    memcpy(counters->table + id, &counter, sizeof counter);
}

/* The step must end by writing each logit back to the table, and `count` to row->edit_count. */
static inline tkd_counters tkd_start_counting(const tkd_row *row) {
    tkd_counters counters = {row->view.logits,       row->view.dtype,          row->scratch.edited,
                             tkd_edited_logits(row), (float *)row->scratch.id, tkd_edited_ids(row),
                             row->edit_count,        row->request->vocab};
    for (size_t i = 0; i < counters.count; i++) {
        counters.waiting[i] = counters.table[counters.ids[i]];
        tkd_set_counter(&counters, counters.ids[i], 0);
    }
    return counters;
}

/* Call this for the token TKD_LOOKAHEAD places on. */
#define TKD_LOOKAHEAD 24
static inline void tkd_expect(const tkd_counters *counters, int32_t id) {
    if (!tkd_is_token(id, counters->vocab))
        return;
    __builtin_prefetch((const char *)counters->source +
                       (size_t)id * tkd_dtype_size(counters->dtype));
    __builtin_prefetch(counters->table + id, 1);
}

/* Gives a token its entry and returns its counter, which the caller must then set. No branch
 * depends on the id, since a history would mispredict it. */
static inline uint32_t tkd_enter(tkd_counters *counters, int32_t id) {
    uint32_t seen = tkd_has(counters->edited, id);
    counters->edited[tkd_word(id)] |= tkd_bit(id);
    counters->ids[counters->count] = id;
    counters->waiting[counters->count] =
        tkd_load_logit(counters->source, counters->dtype, (size_t)id);
    counters->count += 1 - seen;
    return tkd_counter(counters, id) & -seen;
}

static inline void tkd_ban(tkd_row *row, int32_t id) {
    row->scratch.visible[tkd_word(id)] &= ~tkd_bit(id);
}

#endif
