#include "shared_array.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define LEAST_ROOM 256 /* bytes */

typedef struct tkd_store {
    atomic_size_t users;
    atomic_size_t frozen; /* copies can see this many bytes */
    size_t capacity;
    uint64_t data[];
} array_store;

const void *tkd_shared_data(const tkd_shared_array *array) {
    return array->store ? array->store->data : NULL;
}

tkd_shared_array tkd_share(const tkd_shared_array *array) {
    array_store *store = array->store;
    if (store) {
        store->users++;
        /* Only the writer can be longer than `frozen`, so no two threads raise it. */
        if (array->bytes > store->frozen)
            store->frozen = array->bytes;
    }
    return (tkd_shared_array){store, array->bytes, false};
}

void tkd_release(tkd_shared_array *array) {
    if (array->store && --array->store->users == 0)
        free(array->store);
    *array = (tkd_shared_array){NULL, 0, false};
}

static bool can_write(tkd_shared_array *array, size_t bytes) {
    array_store *store = array->store;
    if (!store || bytes > store->capacity - array->bytes)
        return false;
    if (store->users == 1 && (store->frozen || !array->is_writer)) {
        store->frozen = 0;
        array->is_writer = true;
    }
    return array->is_writer && array->bytes >= store->frozen;
}

/* Moves the array to a store of its own. The caller releases `old`. */
static bool move_out(tkd_shared_array *array, size_t bytes, tkd_shared_array *old) {
    size_t capacity = 2 * array->bytes + bytes + LEAST_ROOM;
    array_store *store = malloc(sizeof *store + capacity);
    if (!store)
        return false;
    atomic_init(&store->users, 1);
    atomic_init(&store->frozen, 0);
    store->capacity = capacity;
    if (array->store)
        memcpy(store->data, array->store->data, array->bytes);
    *old = *array;
    *array = (tkd_shared_array){store, old->bytes, true};
    return true;
}

bool tkd_reserve_bytes(tkd_shared_array *array, size_t bytes) {
    tkd_shared_array old = {NULL, 0, false};
    bool has_room = can_write(array, bytes) || move_out(array, bytes, &old);
    tkd_release(&old);
    return has_room;
}

bool tkd_append_bytes(tkd_shared_array *array, const void *data, size_t bytes) {
    tkd_shared_array old = {NULL, 0, false};
    if (!bytes)
        return true;
    if (!can_write(array, bytes) && !move_out(array, bytes, &old))
        return false;
    memmove((char *)array->store->data + array->bytes, data, bytes);
    array->bytes += bytes;
    tkd_release(&old);
    return true;
}
