/* Checks one row's parameters before a kernel sees them. */
#ifndef TKD_VALIDATE_H
#define TKD_VALIDATE_H

#include "steps/lists.h"

bool tkd_valid_history_ids(tkd_ids list, size_t vocab, uint32_t rules);
tkd_status tkd_validate_history(const tkd_params *params, size_t vocab);

/* The first fault in one row's parameters. The kernels check nothing. */
tkd_status tkd_validate(const tkd_params *params, size_t vocab, uint32_t draws);

/* As tkd_validate, for one step's parameters, whose numbers are known to be the defaults. */
tkd_status tkd_validate_step(const tkd_params *step, size_t vocab, uint32_t draws);

#endif
