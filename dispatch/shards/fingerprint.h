/* A hash of all that ranks must agree on. It does not depend on the machine or on an address. */
#ifndef TKD_FINGERPRINT_H
#define TKD_FINGERPRINT_H

#include "tokendraw.h"

/* For valid parameters, and that row's outputs. */
uint64_t tkd_fingerprint_row(uint64_t hash, const tkd_params *params, const tkd_outputs *outputs);

#endif
