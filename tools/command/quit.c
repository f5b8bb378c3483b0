#include "quit.h"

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

void *free_at_exit(void *memory) {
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
    return free_at_exit(calloc(count ? count : 1, size ? size : 1));
}
