/* Everything that follows from the descriptions of the options. */
#ifndef TKD_OPTIONS_H
#define TKD_OPTIONS_H

#include "tokendraw.h"

#include <stdbool.h>

/* Writes the default of each option that does not fit in the first `given_size` bytes. */
void tkd_set_initial_options(tkd_params *params, size_t given_size);

/* Checks the steps' own lists and, if `with_numbers`, their numeric options. */
tkd_status tkd_check_options(const tkd_params *params, size_t vocab, bool with_numbers);

/* The field for which tkd_check_options gave this status, or NULL. Only a number has a message. */
tkd_fault tkd_option_fault(const tkd_params *params, size_t vocab, tkd_status status);

/* Hashes the names and values of the options that are not at their defaults. So a release that adds
 * an option gives the same hash. */
uint64_t tkd_hash_options(const tkd_params *params);

/* NULL if no step or option has this status. */
const char *tkd_option_message(tkd_status status);

/* Leaves only the edits in params->order: a call that runs no filter has no late edit. */
void tkd_drop_filters_from_order(tkd_params *params);

/* Gives each filter its defaults, the temperature included. */
void tkd_turn_off_filters(tkd_params *params);

#endif
