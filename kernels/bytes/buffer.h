/* Memory that grows, and is kept from call to call. */
#ifndef TKD_BUFFER_H
#define TKD_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    void *data;
    size_t bytes;
} tkd_buffer;

/* Makes room for `count` elements. It keeps what is there, and new bytes are 0. */
bool tkd_make_room(tkd_buffer *buffer, size_t count, size_t element_size);
void tkd_free_buffer(tkd_buffer *buffer);

#endif
