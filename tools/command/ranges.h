/* Refusing an option that is out of range, once and under its flag's name. */
#ifndef COMMAND_RANGES_H
#define COMMAND_RANGES_H

#include "arguments.h"

/* Checks the options whose range does not depend on the file. */
void require_ranges(const options *given);
/* Checks --vocab and every token id against a file whose rows hold `width` logits. */
void require_vocab(const options *given, size_t width);
/* Checks --rows against the file's number of rows. */
void require_rows(const options *given, size_t rows);

#endif
