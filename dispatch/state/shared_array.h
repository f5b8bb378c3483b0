/* Bytes that grow at the end, and that copies share until a write would show in another copy.
 * Each copy belongs to one thread at a time. All zeros is an empty array. */
#ifndef TKD_SHARED_ARRAY_H
#define TKD_SHARED_ARRAY_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    struct tkd_store *store;
    size_t bytes;   /* may be lowered, to cut the array short */
    bool is_writer; /* one copy may still write past what the others can see */
} tkd_shared_array;

/* Aligned for any integer or float. NULL until something is reserved. */
const void *tkd_shared_data(const tkd_shared_array *array);

/* A copy, in constant time. */
tkd_shared_array tkd_share(const tkd_shared_array *array);
void tkd_release(tkd_shared_array *array);

/* Makes sure that an append of this many bytes cannot fail. If memory runs out it returns false,
 * and changes nothing. */
bool tkd_reserve_bytes(tkd_shared_array *array, size_t bytes);
/* `data` may lie in the array. If memory runs out it returns false, and changes nothing. */
bool tkd_append_bytes(tkd_shared_array *array, const void *data, size_t bytes);

#endif
