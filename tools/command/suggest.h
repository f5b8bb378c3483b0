/* Finding the name that a mistyped one was meant to be. */
#ifndef COMMAND_SUGGEST_H
#define COMMAND_SUGGEST_H

#include "../platform.h"

/* NULL if no name is near. */
const char *nearest_name(const char *typed, const char *const *names, size_t count);

#endif
