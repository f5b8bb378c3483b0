#ifndef TKD_BACKENDS_H
#define TKD_BACKENDS_H

#include "request/request.h"

typedef struct {
    const char *name;
    const tkd_algorithm *algorithm;
    const struct tkd_passes *passes;
    bool (*usable)(void);
} tkd_backend;

/* The best backend for NULL; NULL for a name that is unknown or cannot run here. */
const tkd_backend *tkd_find_backend(const char *name);

#endif
