/* The yardstick: one read of a batch, which loads every byte and does as little else as it can. The
 * best vector width, number of cursors and prefetch differ by CPU and by cache level, so all are
 * tried on the buffer to be read. */
#include "bench.h"

#include <math.h>

#define STEP 256 /* bytes per cursor and iteration */

/* The loads are aligned, whatever the rows are. The ragged ends, under 0.1% here, go unread. */
#define DEFINE_READER(name, attributes, width, cursors, ahead)                                     \
    attributes static uint64_t name(const char *bytes, size_t count) {                             \
        typedef uint64_t vector __attribute__((vector_size(width), may_alias));                    \
        size_t skipped = -(uintptr_t)bytes % 64;                                                   \
        size_t part = count > skipped ? (count - skipped) / (cursors) / STEP * STEP : 0;           \
        vector seen[4] = {{0}};                                                                    \
        for (size_t at = 0; at < part; at += STEP) {                                               \
            for (size_t cursor = 0; cursor < (cursors); cursor++) {                                \
                const char *from = bytes + skipped + cursor * part + at;                           \
                for (size_t line = 0; (ahead) && line < STEP; line += 64)                          \
                    __builtin_prefetch(from + line + (ahead));                                     \
                for (size_t i = 0; i < STEP / (width); i++)                                        \
                    seen[i % 4] |= ((const vector *)from)[i];                                      \
            }                                                                                      \
        }                                                                                          \
        vector all = seen[0] | seen[1] | seen[2] | seen[3];                                        \
        uint64_t result = 0;                                                                       \
        for (size_t i = 0; i < (width) / 8; i++)                                                   \
            result |= all[i];                                                                      \
        return result;                                                                             \
    }

#define DEFINE_READERS(name, attributes, width)                                                    \
    DEFINE_READER(name##_plain, attributes, width, 1, 0)                                           \
    DEFINE_READER(name##_prefetching, attributes, width, 1, 2048)                                  \
    DEFINE_READER(name##_two_cursors, attributes, width, 2, 0)                                     \
    DEFINE_READER(name##_four_cursors, attributes, width, 4, 0)                                    \
    static reader *const name[] = {name##_plain, name##_prefetching, name##_two_cursors,           \
                                   name##_four_cursors, NULL};

DEFINE_READERS(baseline, , 16)
#ifdef __x86_64__
DEFINE_READERS(avx2, __attribute__((target("avx2"))), 32)
DEFINE_READERS(avx512, __attribute__((target("avx512f"))), 64)
#endif

static void try_readers(reader *const *readers, const pool *from, size_t rows, reader **best,
                        double *best_seconds) {
    for (; *readers; readers++) {
        for (size_t round = 0; round < 8; round++) {
            const char *batch = from->logits + round * rows % (from->rows - rows) * from->row_bytes;
            if (from->is_file)
                (*readers)(batch, rows * from->row_bytes);
            double start = seconds_now();
            volatile uint64_t result = (*readers)(batch, rows * from->row_bytes);
            double seconds = seconds_now() - start;
            (void)result;
            *best = seconds < *best_seconds ? *readers : *best;
            *best_seconds = fmin(seconds, *best_seconds);
        }
    }
}

reader *fastest_reader(const pool *from, size_t rows) {
    reader *best = NULL;
    double best_seconds = INFINITY;
    try_readers(baseline, from, rows, &best, &best_seconds);
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        try_readers(avx2, from, rows, &best, &best_seconds);
    if (__builtin_cpu_supports("avx512f"))
        try_readers(avx512, from, rows, &best, &best_seconds);
#endif
    return best;
}
