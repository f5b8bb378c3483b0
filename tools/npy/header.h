/* What the parts of the .npy reader share. */
#ifndef NPY_HEADER_H
#define NPY_HEADER_H

#include "../platform.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define NPY_MAX_AXES 64
#define NPY_MAX_LOGITS (PTRDIFF_MAX / sizeof(double))

/* The last axis is the vocabulary, and all others are flattened into rows, in C order. */
typedef struct {
    void *data;     /* the caller frees it */
    uint32_t dtype; /* TKD_F16 for float16, otherwise TKD_F32 */
    size_t rows, vocab;
    bool has_trailing_bytes; /* the last array is followed by something else */
    char error[320];         /* what is wrong, after a failure */
} npy_logits;

typedef struct {
    size_t item_size;
    bool big_endian, swapped; /* swapped: not in this machine's byte order */
    bool fortran_order, has_order, has_shape;
    size_t axes;
    uint64_t shape[NPY_MAX_AXES];
    size_t rows, vocab; /* within the library's limits */
} npy_header;

/* Writes logits->error, and returns false. */
PRINTS(2) bool npy_fail(npy_logits *logits, const char *format, ...);

bool npy_read_first_header(FILE *file, npy_header *head, npy_logits *logits);

/* What follows an array. NPY_FAULT writes logits->error. */
typedef enum { NPY_ARRAY, NPY_END, NPY_OTHER_BYTES, NPY_FAULT } npy_found;
npy_found npy_read_next_header(FILE *file, npy_header *head, npy_logits *logits);

#endif
