/* What the parts of the .npy reader share. */
#ifndef NPY_HEADER_H
#define NPY_HEADER_H

#include "npy.h"

#define NPY_MAX_AXES 64

typedef struct {
    size_t item_size;
    bool big_endian, swapped; /* swapped: not in this machine's byte order */
    bool fortran_order, has_order, has_shape;
    size_t axes;
    uint64_t shape[NPY_MAX_AXES];
    size_t rows, vocab; /* within the library's limits */
} npy_header;

/* Writes logits->error, and returns false. */
__attribute__((format(printf, 2, 3))) bool npy_fail(npy_logits *logits, const char *format, ...);

bool npy_read_header(FILE *file, npy_header *head, npy_logits *logits);

/* What to do with a file that has these first bytes, at least one, and is not .npy. */
const char *npy_advice(const unsigned char *start, size_t size);

#endif
