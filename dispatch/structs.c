#include "structs.h"

#include "options.h"

/* Only the fields past `given_size` need their defaults. */
static void set_defaults(tkd_params *params, size_t given_size) {
    memset(params, 0, sizeof *params);
    params->allowed.count = TKD_ALL;
    tkd_set_initial_options(params, given_size);
}

void tkd_params_init(tkd_params *params, size_t size) {
    if (!params || size < sizeof params->size)
        return;
    tkd_params defaults;
    set_defaults(&defaults, 0);
    memset(params, 0, size);
    memcpy(params, &defaults, size < sizeof defaults ? size : sizeof defaults);
    uint32_t recorded = (uint32_t)size;
    memcpy(params, &recorded, sizeof recorded);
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

tkd_status tkd_read_params(tkd_params *params, const void *given) {
    uint32_t size = 0;
    if (given)
        memcpy(&size, given, sizeof size);
    if (size != sizeof *params)
        set_defaults(params, size);
    tkd_status status = tkd_read_struct(params, sizeof *params, given, TKD_MIN_PARAMS);
    return status == TKD_OK && params->reserved ? TKD_ERR_NEWER_STRUCT : status;
}
