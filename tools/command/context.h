/* Making a context, with any failure in the words of the command. */
#ifndef COMMAND_CONTEXT_H
#define COMMAND_CONTEXT_H

#include "quit.h"
#include "tokendraw.h"

tkd_context *open_context(const tkd_config *config);

#endif
