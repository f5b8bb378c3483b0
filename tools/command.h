/* What the parts of the tokendraw command share with each other and with the benchmark. */
#ifndef COMMAND_H
#define COMMAND_H

#include "npy.h"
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

/* command.c. These end the program on failure, and memory lasts until it ends. */
__attribute__((format(printf, 1, 2), noreturn)) void quit(const char *format, ...);
void *allocate(size_t count, size_t size);
tkd_context *open_context(const tkd_config *config);
npy_logits load_logits(const char *path);
double seconds_now(void);

/* sample.c and check.c. Each returns the exit status. */
int sample(const options *given);
int check(const options *given);

#endif
