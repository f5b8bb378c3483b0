/* Runs a file of test vectors, whose own header gives its format. The C files of this folder need
 * only libc, in the "C" locale, and tokendraw.h. */
#ifndef VECTORS_H
#define VECTORS_H

#include "tokendraw.h"

#include <stdio.h>

#define VECTORS_MESSAGE_SIZE 256

typedef struct {
    size_t passed;
    size_t failed; /* text that cannot be read counts as one, and ends the run */
    char first_failure[VECTORS_MESSAGE_SIZE]; /* names the case, the output and the index */
} vectors_result;

/* `text` need not end with a NUL. Unless `log` is NULL, each failure also goes there as a line. */
vectors_result run_vectors(tkd_context *context, const char *text, size_t length, FILE *log);

#endif
