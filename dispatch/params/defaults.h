/* The public structs' initialisers, and the defaults of the fields that an older struct lacks. */
#ifndef TKD_DEFAULTS_H
#define TKD_DEFAULTS_H

#include "../formats/structs.h"

/* A binding may cut these three structs as short as examples/ffi.py does. Any other struct must be
 * at least as long as in its first release. */
#define TKD_MIN_PARAMS offsetof(tkd_params, prompt)
#define TKD_MIN_BATCH offsetof(tkd_batch, row_pointers)
#define TKD_MIN_OUTPUTS offsetof(tkd_outputs, logprobs)

/* Copies a caller's parameters, of any release. */
tkd_status tkd_read_params(tkd_params *params, const void *given);

#endif
