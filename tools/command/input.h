/* Reading the file of logits. */
#ifndef COMMAND_INPUT_H
#define COMMAND_INPUT_H

#include "../npy/npy.h"
#include "arguments.h"

/* Options that do not fit the shape are refused as soon as the shape is known, before the data. */
npy_logits load_logits(const options *given);

#endif
