/* A hash of all that ranks must agree on. It does not depend on the machine or on an address. */
#ifndef TKD_FINGERPRINT_H
#define TKD_FINGERPRINT_H

#include "tokendraw.h"

/* Mixes one row's parameters, which must be valid, and its choice of outputs into `hash`. */
uint64_t tkd_fingerprint_row(uint64_t hash, const tkd_params *params, const tkd_outputs *outputs);

#endif
