/* Completes a file of test vectors from this library's results. */
#ifndef VECTORS_WRITER_H
#define VECTORS_WRITER_H

#include "tokendraw.h"
#include <stdbool.h>
#include <stdio.h>

/* Copies `text`, with the number of cases and with values after each bare "expect NAME". Values
 * that are there stay. False, after a line on stderr, if a case cannot be run. */
bool write_vectors(tkd_context *context, const char *text, size_t length, FILE *to);

#endif
