/* The lists of tkd_params that a sampler owns, in one shape, so that each is copied, joined and
 * saved by the same code. The history is not among them. */
#ifndef TKD_PARAM_LISTS_H
#define TKD_PARAM_LISTS_H

#include "tokendraw.h"

#include <stdbool.h>

typedef enum {
    TKD_LIST_BIAS,
    TKD_LIST_ALLOWED,
    TKD_LIST_BANNED,
    TKD_LIST_BITMASK,
    TKD_LIST_QUERY,
    TKD_LIST_BAD_WORDS,
    TKD_LIST_DRY_BREAKERS,
    TKD_LIST_STOP_IDS, /* from here on, a step cannot give them */
    TKD_LIST_STOP_SEQUENCES,
    TKD_LIST_FORCED_OUTPUT,
    TKD_LIST_THINKING_START, /* from here on, they are short */
    TKD_LIST_THINKING_END,
    TKD_LIST_THINKING_MESSAGE,
    TKD_LIST_COUNT
} tkd_list_kind;

typedef struct {
    const void *entries;
    const int32_t *lengths; /* of sequences; otherwise NULL */
    size_t count;           /* of entries, or of sequences; 0 for a list that is off */
} tkd_param_list;

#define TKD_STEP_LIST_COUNT TKD_LIST_STOP_IDS
#define TKD_NO_LIST ((tkd_param_list){NULL, NULL, 0})

const char *tkd_list_name(tkd_list_kind kind);

/* tkd_get_list cannot tell an empty `allowed`, which is an error, from one that is off. */
tkd_param_list tkd_get_list(const tkd_params *params, tkd_list_kind kind);
void tkd_put_list(tkd_params *params, tkd_list_kind kind, tkd_param_list list);

/* A bit for each kind of list whose pointers or count differ between `a` and `b`. */
uint32_t tkd_different_lists(const tkd_params *a, const tkd_params *b);

/* ---- A valid list, packed as 32-bit words: its lengths, if it has any, and then its entries. */

size_t tkd_length_words(tkd_list_kind kind, size_t count);
size_t tkd_entry_words(tkd_list_kind kind, tkd_param_list list);
tkd_param_list tkd_packed_list(tkd_list_kind kind, const void *words, size_t count);

#endif
