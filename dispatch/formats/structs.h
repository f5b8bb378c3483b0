/* Reading structs from a program compiled against an older or a newer header. */
#ifndef TKD_STRUCTS_H
#define TKD_STRUCTS_H

#include "tokendraw.h"

/* No release has a struct this large: such a size is stray memory. */
#define TKD_MAX_STRUCT 4096

/* The size of a struct whose last field is this pointer. */
#define TKD_SIZE_UP_TO(type, pointer) (offsetof(type, pointer) + sizeof(void *))

/* Copies `given`, whose first field is its size, over the defaults in `known`. */
tkd_status tkd_read_struct(void *known, size_t known_size, const void *given, size_t least_size);

/* Copies `known` into a caller's struct of `size` bytes, and records that size in it. */
void tkd_write_struct(void *given, size_t size, const void *known, size_t known_size);

#endif
