/* Refusing an option that is out of range, once and under its flag's name. */
#ifndef COMMAND_RANGES_H
#define COMMAND_RANGES_H

#include "arguments.h"

/* Those that do not depend on the file. */
void require_ranges(const options *given);
/* For a file with rows of this width, and with so many rows. */
void require_vocab(const options *given, size_t width);
void require_rows(const options *given, size_t rows);

#endif
