/* How a job is timed: alone beside a read, or in turns with a rival. */
#include "bench.h"
#include "synthetic/shapes.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#define KEPT (1 << 16) /* times */
#define PARTS 5
#define TEAMS_TURN 0.04 /* seconds: the system takes a few milliseconds to settle a woken team */

typedef struct {
    const job *work;
    workload *load;
    const library *calls;
    tkd_context *context;
    llama_peer *peer;
} sampler;

static sampler make_sampler(const job *work, const pool *from, const library *calls,
                            const char *backend, uint32_t threads) {
    sampler made = {.work = work, .calls = calls, .load = make_workload(work, from)};
#ifdef HAVE_LLAMA
    if (strncmp(work->sampler, "llama.cpp", 9) == 0) {
        made.peer = make_llama_peer(work, made.load, from->vocab);
        return made;
    }
#endif
    tkd_config config = tkd_default_config();
    config.backend = backend;
    config.threads = threads;
    config.force_threads = has_extra(work, "forced");
    tkd_status status = calls->context_create(&config, &made.context);
    if (status != TKD_OK)
        quit("%s", tkd_status_message(status));
    return made;
}

static double time_sampler(const sampler *timed, const pool *from, size_t first, uint64_t step) {
    const char *logits = from->logits + first * from->row_bytes;
    aim_workload(timed->load, first, step);
#ifdef HAVE_LLAMA
    if (timed->peer)
        return run_llama_peer(timed->peer, (const float *)logits);
#endif
    double start = seconds_now();
    tkd_status status = run_workload(timed->load, timed->calls, timed->context, logits);
    double seconds = seconds_now() - start;
    if (status != TKD_OK)
        quit("%s: %s", timed->work->source, tkd_status_message(status));
    return seconds;
}

static void free_sampler(const sampler *done) {
#ifdef HAVE_LLAMA
    if (done->peer)
        free_llama_peer(done->peer);
#endif
    done->calls->context_destroy(done->context);
    free_workload(done->load);
}

static double time_read(const job *work, const pool *from, size_t first) {
    double start = seconds_now();
    volatile uint64_t result =
        work->read(from->logits + first * from->row_bytes, work->rows * from->row_bytes);
    (void)result;
    return seconds_now() - start;
}

typedef struct {
    size_t first; /* the batch's first row */
    uint64_t random;
} cursor;

/* A file's batches come in turn, and each is read into the cache, so that a row is not timed again
 * until the branch predictor has forgotten it. Another batch is random, but never starts on the row
 * that the last left in the L2 cache. */
static void next_batch(const job *work, const pool *from, cursor *at) {
    size_t choices = from->rows - work->rows + 1;
    size_t skipped = from->is_file ? 0 : random_below(&at->random, choices - 1);
    at->first = (at->first + work->rows + skipped) % choices;
    if (from->is_file)
        time_read(work, from, at->first);
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double quantile(double *values, size_t count, size_t percent) {
    qsort(values, count, sizeof *values, ascending);
    return values[count * percent / 100];
}

/* A median would hide a file's costly rows. So its calls are cut into a few parts, and the middle
 * part's mean counts, which still leaves out a disturbance. */
static double usual_time(const pool *from, double *times, size_t count) {
    if (!from->is_file)
        return quantile(times, count, 50);
    size_t parts = count < 8 * (size_t)PARTS ? 1 : PARTS, each = count / parts;
    double means[PARTS] = {0};
    for (size_t i = 0; i < parts * each; i++)
        means[i / each] += times[i] / (double)each;
    return quantile(means, parts, 50);
}

/* Times reads back to back, when they are fastest: between slow calls the cache is colder. */
static double time_reads(const job *work, const pool *from) {
    double seconds[101], began = seconds_now();
    cursor at = {0, 0};
    size_t count = 0;
    while (count < 5 || (count < 101 && seconds_now() < began + 0.01)) {
        next_batch(work, from, &at);
        seconds[count++] = time_read(work, from, at.first);
    }
    return quantile(seconds, count, 50);
}

static const pool *start_job(job *work) {
    const pool *from = pool_for(work);
    if (!work->read) {
        work->read = fastest_reader(from, work->rows);
        work->read_seconds = time_reads(work, from);
    }
    return from;
}

void measure(shim_state *state, void *argument) {
    static double calls[KEPT];
    static cursor at;
    job *work = argument;
    const pool *from = start_job(work);
    sampler timed = make_sampler(work, from, this_library(), work->sampler, work->threads);
    time_sampler(&timed, from, 0, 0);

    size_t count = 0;
    for (; shim_keep_running(state); count++) {
        double began = seconds_now();
        next_batch(work, from, &at);
        calls[count % KEPT] = time_sampler(&timed, from, at.first, next_random(&at.random));
        shim_set_seconds(state, seconds_now() - began);
    }
    work->read_seconds = fmin(work->read_seconds, time_reads(work, from));

    count = count < KEPT ? count : KEPT;
    double per_row = 1e6 / (double)work->rows;
    shim_set_counter(state, "row_us", usual_time(from, calls, count) * per_row);
    shim_set_counter(state, "p99_us", quantile(calls, count, 99) * per_row);
    shim_set_counter(state, "read_us", work->read_seconds * per_row);
    shim_set_counter(state, "vocab", (double)from->vocab);
    shim_set_counter(state, "rows", (double)from->distinct_rows);
    shim_set_counter(state, "has_text", from->histories != NULL);
    shim_set_counter(state, "scratch_bytes", (double)tkd_context_scratch_bytes(timed.context));
    free_sampler(&timed);
}

/* Leaves the process as a model's step would: the team asleep, and nothing in the caches. */
static void go_cold(void) {
    enum { BYTES = 256 << 20, PAUSE = 20 * 1000 * 1000 };
    static volatile char *other_data;
    if (!other_data)
        memset((char *)(other_data = allocate(BYTES, 1)), 1, BYTES);
    nanosleep(&(struct timespec){0, PAUSE}, NULL);
    for (size_t at = 0; at < BYTES; at += 64)
        (void)other_data[at];
}

static const char *other_backend(void) { return getenv("TOKENDRAW_AGAINST_BACKEND"); }

bool has_rival(const job *work) {
    return other_library() || other_backend() || has_extra(work, "turns");
}

static sampler make_rival(const job *work, const pool *from) {
    return make_sampler(work, from, other_library() ? other_library() : this_library(),
                        other_backend() ? other_backend() : work->sampler,
                        has_extra(work, "turns") ? 1 : work->threads);
}

/* An older build may lack an option or a rule of the job's. */
static bool refuses(const sampler *rival, const pool *from) {
    return run_workload(rival->load, rival->calls, rival->context, from->logits) != TKD_OK;
}

/* The rival is another build, another backend or one thread. The two take turns, so that whatever
 * disturbs the machine affects both, and on a file they get the same rows and seeds. A team's turn
 * lasts many calls, as in a loop that runs nothing else. */
void compare(shim_state *state, void *argument) {
    static double calls[2][KEPT];
    job *work = argument;
    const pool *from = start_job(work);
    sampler rivals[] = {make_sampler(work, from, this_library(), work->sampler, work->threads),
                        make_rival(work, from)};
    bool is_refused = refuses(&rivals[1], from);
    if (is_refused) { /* this build takes its turns, and no figure is shown */
        free_sampler(&rivals[1]);
        rivals[1] = make_sampler(work, from, this_library(), work->sampler, work->threads);
    }
    shim_set_counter(state, "is_refused", is_refused);
    bool cold = has_extra(work, "cold");
    size_t turn = 1;
    if (!cold && has_extra(work, "turns")) {
        time_sampler(&rivals[1], from, 0, 0);
        turn += (size_t)(TEAMS_TURN / time_sampler(&rivals[1], from, 0, 0));
    }
    cursor cursors[2] = {{0, 0}, {0, 0}};
    size_t count = 0;
    for (; shim_keep_running(state); count += turn) {
        double began = seconds_now();
        for (size_t call = 0; call < 2 * turn; call++) {
            size_t rival = (call / turn + count / turn) % 2;
            cursor *at = &cursors[from->is_file ? rival : 0];
            next_batch(work, from, at);
            if (cold)
                go_cold();
            calls[rival][(count + call % turn) % KEPT] =
                time_sampler(&rivals[rival], from, at->first, next_random(&at->random));
        }
        shim_set_seconds(state, (seconds_now() - began) / 2);
    }
    double per_row = 1e6 / (double)work->rows;
    for (size_t rival = 0; rival < 2; rival++) {
        double usual = usual_time(from, calls[rival], count < KEPT ? count : KEPT);
        shim_set_counter(state, rival ? "other_us" : "row_us", usual * per_row);
        free_sampler(&rivals[rival]);
    }
    shim_set_counter(state, "vocab", (double)from->vocab);
}
