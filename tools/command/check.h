/* `tokendraw check`: each usable backend against the frozen vectors and the reference. */
#ifndef COMMAND_CHECK_H
#define COMMAND_CHECK_H

#include "arguments.h"

/* Returns the exit status. */
int check(const options *given);

#endif
