/* `tokendraw sample`. */
#ifndef COMMAND_SAMPLE_H
#define COMMAND_SAMPLE_H

#include "arguments.h"

/* Returns the exit status. */
int sample(const options *given);

#endif
