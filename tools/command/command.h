/* What the parts of the tokendraw command share with each other and with the benchmark. */
#ifndef COMMAND_H
#define COMMAND_H

#include "../npy/npy.h"
#include "tokendraw.h"

enum { EXIT_ROW_FAILED = 1, EXIT_USAGE = 2 };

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

/* options.c */
options parse_options(int count, char **arguments);
void print_usage(FILE *to);

/* ranges.c. Each ends the program if an option is out of range. */
void require_ranges(const options *given); /* those that do not depend on the file */
void require_vocab(const options *given, size_t width);
void require_rows(const options *given, size_t rows);

/* suggest.c. NULL if no name is near. */
const char *nearest_name(const char *typed, const char *const *names, size_t count);

/* command.c. These end the program on failure, and memory lasts until it ends. */
PRINTS(1) _Noreturn void quit(const char *format, ...);
void *allocate(size_t count, size_t size);
tkd_context *open_context(const tkd_config *config);
/* Reads given->file. Options that do not fit its shape are refused as soon as that is known. */
npy_logits load_logits(const options *given);

/* sample.c and check.c. Each returns the exit status. */
int sample(const options *given);
int check(const options *given);

#endif
