/* The gradient of a row's score. Nothing is kept from the forward pass: the row is run again. */
#ifndef TKD_GRADIENT_H
#define TKD_GRADIENT_H

#include "call.h"

/* Checks a call that asks for a gradient, and gives it more scratch. */
tkd_status tkd_expect_gradient(tkd_call *call, const tkd_outputs *all);

/* For a request with a given token, whose score has succeeded. */
tkd_status tkd_write_gradient(const tkd_call *call, const tkd_outputs *all, size_t row,
                              const tkd_request *request);

void tkd_zero_gradient(const tkd_call *call, const tkd_outputs *all, size_t row);

#endif
