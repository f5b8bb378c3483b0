/* Reads logits from NumPy's .npy format. Arrays saved one after another are read as one. */
#ifndef NPY_H
#define NPY_H

#include "header.h"

bool npy_read(FILE *file, npy_logits *logits);
/* "-" is standard input. */
bool npy_load(const char *path, npy_logits *logits);

/* npy_read in two steps, for a caller that can refuse a shape before the data is read. */
typedef struct {
    FILE *file;
    npy_header first;
    bool knows_rows; /* false for a pipe, where logits->rows counts only the first array so far */
} npy_reader;

/* Sets the dtype and the shape, and keeps no memory. */
bool npy_begin(FILE *file, npy_reader *reader, npy_logits *logits);
/* Reads the data, once npy_begin has succeeded. */
bool npy_finish(const npy_reader *reader, npy_logits *logits);

#endif
