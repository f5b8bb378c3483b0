/* The flags of `tokendraw sample`. */
#ifndef FLAGS_H
#define FLAGS_H

#include "arguments.h"

typedef enum {
    FLOAT,
    DOUBLE,
    INT,
    COUNT,
    SEED,
    SECRET, /* as SEED, but no message shows it */
    TEXT,
    IDS,
    SEQUENCES,
    BIAS,
    ORDER,
    DRAW,
    PRESET,
    KIND,
    RULE
} kind;

typedef struct {
    const char *name, *placeholder;
    kind kind;
    size_t offset; /* an offset into `options`, or a rule's bit */
    const char *help;
    const tkd_option *number; /* the library's description, if it has one */
} option;

#define PRESETS "default, transformers, vllm, llama.cpp or sglang"
#define MOST_FLAGS 128

/* Fills `flags`, and returns how many there are. */
size_t list_flags(option flags[MOST_FLAGS]);

/* A field's name as a flag spells it. */
const char *with_dashes(const char *field);

void print_usage(FILE *to);

#endif
