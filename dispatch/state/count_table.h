/* How often each id occurs in a part of a history. Copies share a table until one changes it. */
#ifndef TKD_COUNT_TABLE_H
#define TKD_COUNT_TABLE_H

#include "tokendraw.h"

#include <stdatomic.h>
#include <stdbool.h>

typedef struct {
    atomic_size_t users;
    size_t capacity, distinct;
    /* An index of `counts`. An id's low bits choose a tree, and each higher bit a branch, so no
     * choice of ids makes a search longer than an id has bits. A link is 1 + an index, or 0. */
    unsigned root_bits;
    uint32_t *roots;
    uint32_t (*branches)[2]; /* for each of `counts` */
    tkd_count counts[];      /* one for each distinct id, in no order */
} tkd_count_table;

/* Adds a user, and returns the table. Accepts NULL. */
tkd_count_table *tkd_share_table(tkd_count_table *table);
/* Frees the table once its last user has released it. Accepts NULL. */
void tkd_release_table(tkd_count_table *table);

/* Makes *table, which may be NULL, the caller's alone, with room for this many distinct ids. If
 * memory runs out it returns false, and changes nothing. */
bool tkd_own_table(tkd_count_table **table, size_t distinct);

/* Counts one more occurrence of `id`. The caller must own the table. */
void tkd_count_in(tkd_count_table *table, int32_t id, bool is_prompt);
/* Takes back an occurrence that was counted. The caller must own the table. */
void tkd_count_out(tkd_count_table *table, int32_t id, bool is_prompt);

#endif
