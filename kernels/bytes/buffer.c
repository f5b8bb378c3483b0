#include "buffer.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

bool tkd_make_room(tkd_buffer *buffer, size_t count, size_t element_size) {
    if (count > SIZE_MAX / 4 / element_size)
        return false;
    size_t bytes = count * element_size;
    if (bytes <= buffer->bytes && buffer->data)
        return true;
    bytes = (bytes > 2 * buffer->bytes ? bytes : 2 * buffer->bytes) + 64;
    void *data = calloc(1, bytes);
    if (!data)
        return false;
    if (buffer->data)
        memcpy(data, buffer->data, buffer->bytes);
    free(buffer->data);
    *buffer = (tkd_buffer){data, bytes};
    return true;
}

void tkd_free_buffer(tkd_buffer *buffer) {
    free(buffer->data);
    *buffer = (tkd_buffer){NULL, 0};
}
