/* Helpers that end the program on failure. */
#include "command.h"

#include <stdarg.h>
#include <stdlib.h>
#include <time.h>

void quit(const char *format, ...) {
    va_list values;
    va_start(values, format);
    fputs("tokendraw: ", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    va_end(values);
    exit(EXIT_USAGE);
}

/* Everything allocated is chained here, and freed at exit. */
typedef struct allocation {
    struct allocation *previous;
    void *memory;
} allocation;

static allocation *latest;

static void free_all(void) {
    while (latest) {
        allocation *link = latest;
        latest = link->previous;
        free(link->memory);
        free(link);
    }
}

static void *own(void *memory) {
    allocation *link = malloc(sizeof *link);
    if (!link || !memory)
        quit("out of memory");
    if (!latest)
        atexit(free_all);
    *link = (allocation){latest, memory};
    latest = link;
    return memory;
}

void *allocate(size_t count, size_t size) {
    return own(calloc(count ? count : 1, size ? size : 1));
}

tkd_context *open_context(const tkd_config *config) {
    tkd_context *context;
    tkd_status status = tkd_context_create(config, &context);
    if (status != TKD_OK)
        quit("%s", tkd_status_message(status));
    return context;
}

npy_logits load_logits(const char *path) {
    npy_logits logits;
    if (!npy_load(path, &logits))
        quit("%s: %s", path, logits.error);
    own(logits.data);
    if (logits.has_trailing_bytes)
        fprintf(stderr,
                "tokendraw: %s: warning: the bytes after the last array are not .npy, and are "
                "ignored\n",
                path);
    return logits;
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
