/* The gradient of a row's score. Nothing is kept from the forward pass: the row is run again. */
#ifndef TKD_GRADIENT_H
#define TKD_GRADIENT_H

#include "score.h"

/* The scratch that it needs beyond the algorithm's. */
size_t tkd_gradient_scratch(size_t vocab);

/* For a request with a given token, whose score has succeeded. */
tkd_status tkd_write_gradient(const tkd_score_call *scoring, size_t row,
                              const tkd_request *request);

void tkd_zero_gradient(const tkd_score_call *scoring, size_t row);

#endif
