/* What the command asks of the compiler and the operating system. Include it first. */
#ifndef TOOLS_PLATFORM_H
#define TOOLS_PLATFORM_H

/* NOLINTBEGIN(bugprone-reserved-identifier): POSIX under -std=c11 too, and files past 2 GiB. */
#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE
#endif
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#endif
/* NOLINTEND(bugprone-reserved-identifier) */

#include <stdbool.h>
#include <stdio.h>
#include <time.h>

#if defined(__MINGW32__)
#define PRINTS(format_at) __attribute__((format(__MINGW_PRINTF_FORMAT, format_at, (format_at) + 1)))
#elif defined(__GNUC__)
#define PRINTS(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#else
#define PRINTS(format_at)
#endif

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#include <sys/stat.h>

static inline FILE *binary_stdin(void) {
    _setmode(_fileno(stdin), _O_BINARY);
    return stdin;
}

/* On Windows a seek on a pipe may seem to work. */
static inline bool may_seek(FILE *file) {
    struct _stat64 about;
    return _fstat64(_fileno(file), &about) == 0 && (about.st_mode & _S_IFMT) == _S_IFREG;
}

static inline double seconds_now(void) { return (double)clock() / CLOCKS_PER_SEC; }
#else
static inline FILE *binary_stdin(void) { return stdin; }

static inline bool may_seek(FILE *file) { return file != NULL; }

static inline double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
#endif

#endif
