/* Reading the command line. It checks only the syntax, and ranges.h the values. */
#ifndef COMMAND_PARSE_H
#define COMMAND_PARSE_H

#include "arguments.h"

options parse_options(int count, char **arguments);

#endif
