/* A job is one measurement: a sampler, its input and its settings. run.py plans the jobs. */
#ifndef BENCH_H
#define BENCH_H

#include "command/context.h"
#include "command/parse.h"
#include "npy/npy.h"
#include "shim.h"

#include <stdlib.h>

typedef uint64_t reader(const char *bytes, size_t count);

typedef struct {
    const char *sampler; /* a backend, or "llama.cpp" with or without "-nofill" */
    const char *source;  /* a shape of tools/synthetic/shapes.h, or a .npy file */
    const char *extra;   /* what the options cannot say: see workload.c */
    size_t vocab, rows;
    uint32_t dtype, threads;
    options options;
    reader *read; /* chosen at the first run */
    double read_seconds;
} job;

static inline bool has_extra(const job *work, const char *extra) {
    return strstr(work->extra, extra) != NULL;
}

static inline void *zeroed(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory)
        quit("out of memory");
    return memory;
}

#define HISTORY 512 /* tokens */

/* More rows than one batch, so that each call can take different ones. */
typedef struct {
    char *logits;
    size_t rows, distinct_rows, vocab, row_bytes;
    bool is_file;       /* its rows differ in cost, and do not fit the caches */
    int32_t *histories; /* HISTORY tokens for each row, or NULL if its text is unknown */
} pool;

/* The calls that are timed, of this build of the library or of another. */
typedef struct {
    __typeof__(tkd_context_create) *context_create;
    __typeof__(tkd_context_destroy) *context_destroy;
    __typeof__(tkd_sample) *sample;
    __typeof__(tkd_probs) *probs;
    __typeof__(tkd_verify) *verify;
    __typeof__(tkd_beam_step) *beam_step;
    size_t params_size; /* as much of tkd_params as the build takes */
} library;

/* library.c. other_library is the build that TOKENDRAW_AGAINST names, or NULL. */
const library *this_library(void);
const library *other_library(void);

/* pool.c */
const pool *pool_for(const job *work);

/* timing.c: Google Benchmark calls these several times for a job, with more iterations each time.
 */
void measure(shim_state *state, void *work);
void compare(shim_state *state, void *work);
bool has_rival(const job *work);

/* read.c: the fastest way found to read every byte of a batch from this pool. */
reader *fastest_reader(const pool *from, size_t rows);

/* workload.c */
typedef struct workload workload;
workload *make_workload(const job *work, const pool *from);
const tkd_params *workload_params(const workload *load, size_t row);
/* Points the rows' parameters at the batch that starts at the pool's row `first`. */
void aim_workload(workload *load, size_t first, uint64_t step);
tkd_status run_workload(workload *load, const library *calls, tkd_context *context,
                        const void *logits);
void free_workload(workload *load);

/* llama_peer.c, if llama.cpp was found. run_llama_peer returns the seconds of llama.cpp's chain,
 * and of filling its candidates unless the sampler is "-nofill". */
typedef struct llama_peer llama_peer;
llama_peer *make_llama_peer(const job *work, const workload *load, size_t vocab);
double run_llama_peer(llama_peer *peer, const float *logits);
void free_llama_peer(llama_peer *peer);

#endif
