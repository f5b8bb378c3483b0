#include "structs.h"

void tkd_write_struct(void *given, size_t size, const void *known, size_t known_size) {
    uint32_t recorded = (uint32_t)size;
    if (!given || size < sizeof recorded)
        return;
    memset(given, 0, size);
    memcpy(given, known, size < known_size ? size : known_size);
    memcpy(given, &recorded, sizeof recorded);
}

tkd_status tkd_read_struct(void *known, size_t known_size, const void *given, size_t least_size) {
    if (!given)
        return TKD_ERR_NULL;
    uint32_t size;
    memcpy(&size, given, sizeof size);
    if (size < least_size || size > TKD_MAX_STRUCT || size % sizeof(void *))
        return TKD_ERR_UNINITIALIZED;
    for (size_t i = known_size; i < size; i++)
        if (((const unsigned char *)given)[i])
            return TKD_ERR_NEWER_STRUCT;
    memcpy(known, given, size < known_size ? size : known_size);
    return TKD_OK;
}
