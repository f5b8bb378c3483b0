/* Contexts and their scratch memory. */
#include "context.h"

#include "../formats/structs.h"
#include "self_test.h"
#include "thread_count.h"

#include <stdlib.h>

#define ALIGNMENT 64

tkd_status tkd_context_create(const tkd_config *given, tkd_context **context) {
    if (!context)
        return TKD_ERR_NULL;
    *context = NULL;
    tkd_config config = tkd_default_config();
    if (given) {
        tkd_status status =
            tkd_read_struct(&config, sizeof config, given, TKD_SIZE_UP_TO(tkd_config, pool));
        if (status != TKD_OK)
            return status;
    }
    if (config.threads > TKD_MAX_THREADS)
        return TKD_ERR_THREADS;
    const char *name = config.backend ? config.backend : getenv("TOKENDRAW_BACKEND");
    const tkd_backend *backend = tkd_find_backend(name && *name ? name : NULL);
    if (!backend)
        return TKD_ERR_BACKEND;
    if (!tkd_rounds_as_written(backend))
        return TKD_ERR_BUILD;

    tkd_context *created = calloc(1, sizeof *created);
    if (!created)
        return TKD_ERR_MEMORY;
    created->backend = backend;
    created->force_threads = config.force_threads != 0;
    created->threads = tkd_usable_threads(&config);
    created->parallel_for = config.parallel_for;
    created->pool = config.pool;
    atomic_flag_clear(&created->busy);
    *context = created;
    return TKD_OK;
}

void tkd_context_destroy(tkd_context *context) {
    if (context)
        free(context->memory);
    free(context);
}

const char *tkd_context_backend(const tkd_context *context) {
    return context ? context->backend->name : NULL;
}

uint32_t tkd_context_threads(const tkd_context *context) { return context ? context->threads : 0; }

size_t tkd_context_scratch_bytes(const tkd_context *context) {
    return context ? context->workers * context->bytes_each : 0;
}

tkd_status tkd_reserve(tkd_context *context, size_t workers, size_t bytes) {
    if (workers <= context->workers && bytes <= context->bytes_each)
        return TKD_OK;
    workers = tkd_max_size(workers, context->workers);
    bytes = tkd_max_size((bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT, context->bytes_each);
    if (workers > (SIZE_MAX - ALIGNMENT) / bytes)
        return TKD_ERR_MEMORY;
    /* calloc, so that passes may read past a count, and pages that no row needs stay unmapped. */
    void *memory = calloc(1, workers * bytes + ALIGNMENT);
    if (!memory)
        return TKD_ERR_MEMORY;
    free(context->memory);
    context->memory = memory;
    context->workers = workers;
    context->bytes_each = bytes;
    return TKD_OK;
}

void *tkd_scratch_of(const tkd_context *context, size_t worker) {
    size_t padding = ALIGNMENT - (uintptr_t)context->memory % ALIGNMENT;
    return (char *)context->memory + padding + worker * context->bytes_each;
}
