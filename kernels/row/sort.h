/* Sorting, for short allow lists and for what is wanted by rank. No draw uses it. */
#ifndef TKD_SORT_H
#define TKD_SORT_H

#include "row/scratch.h"

/* Sorts indices: the one with the larger key first, and then the smaller index. `keys` may be
 * NULL. */
void tkd_sort(const tkd_scratch *scratch, const float *keys, int32_t *indices, size_t count);

static inline bool tkd_sorts_before(const float *keys, int32_t a, int32_t b) {
    return keys && keys[a] != keys[b] ? keys[a] > keys[b] : a < b;
}

#endif
