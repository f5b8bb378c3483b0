/* Reads logits from NumPy's .npy format. */
#ifndef NPY_H
#define NPY_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* The last axis is the vocabulary, and all others are flattened into rows, in C order. */
typedef struct {
    void *data;     /* the caller frees it */
    uint32_t dtype; /* TKD_F16 for float16, otherwise TKD_F32 */
    size_t rows, vocab;
    char error[320]; /* what is wrong, after a failure */
} npy_logits;

bool npy_read(FILE *file, npy_logits *logits);
/* "-" is standard input. */
bool npy_load(const char *path, npy_logits *logits);

#endif
