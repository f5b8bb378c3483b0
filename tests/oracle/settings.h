/* Random rows and settings for the oracle, chosen so that each step has something to do. Their
 * memory comes from temporary(). */
#ifndef ORACLE_SETTINGS_H
#define ORACLE_SETTINGS_H

#include "support/support.h"

bool one_in(uint64_t *random, size_t odds);
size_t any_vocab(uint64_t *random);
float *any_rows(uint64_t *random, size_t rows, size_t vocab);
/* The ids in the history and the lists favour the best tokens of `logits`, where edits show. */
tkd_params any_params(uint64_t *random, const float *logits, size_t vocab);

#endif
