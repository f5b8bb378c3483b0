/* The defaults of the public structs: their initialisers, and the fields that an older one lacks.
 */
#ifndef TKD_DEFAULTS_H
#define TKD_DEFAULTS_H

#include "../formats/structs.h"

/* The shortest tkd_params: the filters and the randomness. */
#define TKD_MIN_PARAMS offsetof(tkd_params, prompt)

/* Copies a caller's parameters, of any release. */
tkd_status tkd_read_params(tkd_params *params, const void *given);

#endif
