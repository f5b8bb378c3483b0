/* What the command line says. */
#ifndef COMMAND_ARGUMENTS_H
#define COMMAND_ARGUMENTS_H

#include "quit.h"
#include "tokendraw.h"

typedef struct {
    const char *file;
    tkd_config config;
    tkd_params params;
    tkd_ids rows;
    int32_t vocab, draws;
    int32_t logprobs; /* -1 for none */
    double uniform;
    bool has_uniform;
} options;

#endif
