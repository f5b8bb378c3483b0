/* Checks of the lists in tkd_params. None reads a list that is past its limit. */
#ifndef TKD_LISTS_H
#define TKD_LISTS_H

#include "request/validity.h"

bool tkd_valid_ids(tkd_ids list, size_t vocab);
bool tkd_valid_sequences(tkd_sequences sequences, size_t vocab, size_t most_ids);

#endif
