/* Ending the program, and memory that lasts until then. The benchmark uses these too. */
#ifndef COMMAND_QUIT_H
#define COMMAND_QUIT_H

#include "../platform.h"

enum { EXIT_ROW_FAILED = 1, EXIT_USAGE = 2 };

/* Prints one line, and exits with EXIT_USAGE. */
PRINTS(1) _Noreturn void quit(const char *format, ...);

/* Zeroed memory that is freed at exit. Quits if there is none. */
void *allocate(size_t count, size_t size);
/* Returns `memory`, a result of malloc, and frees it at exit. Quits if it is NULL. */
void *free_at_exit(void *memory);

#endif
