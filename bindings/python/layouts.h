/* The public structs, field by field, so that Python holds no copy of their layout. */
#ifndef LAYOUTS_H
#define LAYOUTS_H

#include "tokendraw.h"

typedef struct {
    const char *name; /* NULL ends a list */
    size_t offset, size;
} field;

typedef struct {
    const char *name;
    uint32_t value;
} constant;

extern const field params_fields[], batch_fields[], outputs_fields[], drafts_fields[],
    beams_fields[];
extern const constant rule_constants[], status_constants[];

#endif
