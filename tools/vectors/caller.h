/* Makes the call that a case describes. */
#ifndef VECTORS_CALLER_H
#define VECTORS_CALLER_H

#include "case.h"

/* Fills in `actual` and `count` for each wanted output that the call has. False if an input has the
 * wrong length for the call. */
bool call_case(tkd_context *context, vector_case *called);

/* The bits of an entry of an output, once the call is made. */
uint32_t output_bits(const expectation *output, size_t index);
/* The format's hash of `length` entries from `start`, or of as many as are left. */
uint32_t output_digest(const expectation *output, size_t start, size_t length);

#endif
