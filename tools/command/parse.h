/* Reading the command line. Only the syntax is checked here: ranges.c checks the values. */
#ifndef COMMAND_PARSE_H
#define COMMAND_PARSE_H

#include "arguments.h"

options parse_options(int count, char **arguments);

#endif
