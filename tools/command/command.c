/* Helpers that end the program on failure. */
#include "command.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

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

_Noreturn static void reject_backend(const char *given) {
    char usable[128] = "";
    for (size_t i = 0; tkd_backend_name(i); i++) {
        size_t length = strlen(usable);
        snprintf(usable + length, sizeof usable - length, "%s%s", i ? ", " : "",
                 tkd_backend_name(i));
    }
    quit("%s must name a backend that this CPU can run: %s",
         given ? "--backend" : "TOKENDRAW_BACKEND", usable);
}

tkd_context *open_context(const tkd_config *config) {
    if (config && config->threads > TKD_MAX_THREADS)
        quit("--threads must be at most %d", TKD_MAX_THREADS);
    tkd_context *context;
    tkd_status status = tkd_context_create(config, &context);
    if (status == TKD_ERR_BACKEND)
        reject_backend(config ? config->backend : NULL);
    if (status != TKD_OK)
        quit("%s", tkd_status_message(status));
    return context;
}

npy_logits load_logits(const options *given) {
    const char *path = given->file;
    FILE *file = strcmp(path, "-") == 0 ? binary_stdin() : fopen(path, "rb");
    if (!file)
        quit("%s: %s", path, strerror(errno));
    npy_reader reader;
    npy_logits logits;
    if (!npy_begin(file, &reader, &logits))
        quit("%s: %s", path, logits.error);
    require_vocab(given, logits.vocab);
    if (reader.knows_rows)
        require_rows(given, logits.rows);
    if (!npy_finish(&reader, &logits))
        quit("%s: %s", path, logits.error);
    fclose(file);
    own(logits.data);
    require_rows(given, logits.rows);
    if (logits.has_trailing_bytes)
        fprintf(stderr,
                "tokendraw: %s: warning: the bytes after the last array are not .npy, and are "
                "ignored\n",
                path);
    return logits;
}
