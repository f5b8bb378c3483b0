#include "structs.h"

static const tkd_params defaults = {
    .temperature = 1,
    .top_p = 1,
    .repetition_penalty = 1,
    .allowed = {NULL, TKD_ALL},
    .typical_p = 1,
    .xtc_threshold = 0.1,
    .dry_base = 1.75f,
    .dry_allowed_length = 2,
    .dynatemp_exponent = 1,
    .mirostat_eta = 0.1f,
};

/* Padding at the end would be an unknown tail, of any value, to an older library. */
_Static_assert(sizeof(tkd_params) == offsetof(tkd_params, reserved) + 4, "tkd_params is padded");

void tkd_params_init(tkd_params *params, size_t size) {
    if (!params || size < sizeof params->size)
        return;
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
    *params = defaults;
    tkd_status status = tkd_read_struct(params, sizeof *params, given, TKD_MIN_PARAMS);
    return status == TKD_OK && params->reserved ? TKD_ERR_NEWER_STRUCT : status;
}
