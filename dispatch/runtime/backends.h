/* The backends of this build, and the choice of one that the CPU can run. */
#ifndef TKD_BACKENDS_H
#define TKD_BACKENDS_H

#include "request/request.h"

typedef struct {
    const char *name;
    const tkd_algorithm *algorithm;
    const struct tkd_passes *passes;
    bool (*usable)(void);
} tkd_backend;

/* A NULL name gives the best backend. Returns NULL for a name that is unknown or unusable here. */
const tkd_backend *tkd_find_backend(const char *name);

#endif
