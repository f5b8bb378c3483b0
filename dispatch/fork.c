#include "fork.h"

#ifdef _OPENMP
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* GNU OpenMP waits for ever in a child of a process that had a team, and nothing tells whether it
 * had one. So any forked child runs alone. 0 means that the library was loaded into such a child.
 */
static pid_t home_process;

/* Linux marks a process that has forked and not called exec: flag 0x40, in the ninth field. */
static bool was_born_by_fork(void) {
    char text[512];
    int file = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    text[length > 0 ? length : 0] = '\0';
    const char *field = strrchr(text, ')');
    for (int number = 2; field && number < 9; number++)
        field = strchr(field + 1, ' ');
    return field && (strtoul(field, NULL, 10) & 0x40);
}

__attribute__((constructor)) static void note_home_process(void) {
    home_process = was_born_by_fork() ? 0 : getpid();
}

bool tkd_has_forked(void) { return getpid() != home_process; }

#else

bool tkd_has_forked(void) { return false; }

#endif
