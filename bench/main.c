/* Times the jobs on standard input, one a line, with tabs between the fields:
 *
 *     NAME SECONDS SAMPLER SOURCE VOCAB ROWS DTYPE THREADS EXTRA [options of `tokendraw sample`]
 *
 * With --samplers it lists the samplers. With --dump it writes the first job's pool. Any other
 * flag is Google Benchmark's. */
#include "bench.h"
#include "shim.h"
#include "synthetic/shapes.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#define FIXED_FIELDS 9
#define MOST_FIELDS 64
#define TEAMS_TURN 0.04 /* seconds: the system takes a few milliseconds to settle a woken team */

typedef struct {
    const job *work;
    workload *load;
    const library *calls;
    tkd_context *context;
    llama_peer *peer;
} sampler;

static sampler make_sampler(const job *work, const pool *from, const library *calls,
                            uint32_t threads) {
    sampler made = {.work = work, .calls = calls, .load = make_workload(work, from)};
#ifdef HAVE_LLAMA
    if (strncmp(work->sampler, "llama.cpp", 9) == 0) {
        made.peer = make_llama_peer(work, made.load, from->vocab);
        return made;
    }
#endif
    tkd_config config = tkd_default_config();
    config.backend = work->sampler;
    config.threads = threads;
    config.force_threads = has_extra(work, "forced");
    tkd_status status = calls->context_create(&config, &made.context);
    if (status != TKD_OK)
        quit("%s", tkd_status_message(status));
    return made;
}

static double time_sampler(const sampler *timed, const char *logits, uint64_t step) {
#ifdef HAVE_LLAMA
    if (timed->peer)
        return run_llama_peer(timed->peer, (const float *)logits);
#endif
    double start = seconds_now();
    run_workload(timed->load, timed->calls, timed->context, logits, step);
    return seconds_now() - start;
}

static void free_sampler(const sampler *done) {
#ifdef HAVE_LLAMA
    if (done->peer)
        free_llama_peer(done->peer);
#endif
    done->calls->context_destroy(done->context);
    free_workload(done->load);
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Picks a random batch, but never one that starts on the row that the last left in the L2 cache. */
static const char *next_batch(const pool *from, size_t rows, uint64_t *random, size_t *first) {
    size_t choices = from->rows - rows + 1;
    *first = (*first + rows + random_below(random, choices - 1)) % choices;
    return from->logits + *first * from->row_bytes;
}

static double quantile(double *values, size_t count, size_t percent) {
    qsort(values, count, sizeof *values, ascending);
    return values[count * percent / 100];
}

/* Times reads back to back, when they are fastest: between slow calls the cache is colder. */
static double time_reads(reader *read, const pool *from, size_t rows, uint64_t *random) {
    double seconds[101];
    size_t count = 0, first = 0;
    for (double began = seconds_now();
         count < 5 || (count < 101 && seconds_now() < began + 0.01);) {
        const char *batch = next_batch(from, rows, random, &first);
        double start = seconds_now();
        volatile uint64_t result = read(batch, rows * from->row_bytes);
        seconds[count++] = seconds_now() - start;
        (void)result;
    }
    return quantile(seconds, count, 50);
}

/* Google Benchmark calls this several times for a job, with more iterations each time. */
static void measure(shim_state *state, void *argument) {
    enum { KEPT = 1 << 16 };
    static double calls[KEPT];
    static uint64_t random;
    job *work = argument;
    const pool *from = pool_for(work);
    if (!work->read) {
        work->read = fastest_reader(from, work->rows);
        work->read_seconds = time_reads(work->read, from, work->rows, &random);
    }
    sampler timed = make_sampler(work, from, this_library(), work->threads);
    time_sampler(&timed, from->logits, 0);

    size_t count = 0, first = 0;
    for (; shim_keep_running(state); count++) {
        const char *batch = next_batch(from, work->rows, &random, &first);
        calls[count % KEPT] = time_sampler(&timed, batch, next_random(&random));
        shim_set_seconds(state, calls[count % KEPT]);
    }
    work->read_seconds =
        fmin(work->read_seconds, time_reads(work->read, from, work->rows, &random));

    count = count < KEPT ? count : KEPT;
    double per_row = 1e6 / (double)work->rows;
    shim_set_counter(state, "median_us", quantile(calls, count, 50) * per_row);
    shim_set_counter(state, "p99_us", quantile(calls, count, 99) * per_row);
    shim_set_counter(state, "read_us", work->read_seconds * per_row);
    shim_set_counter(state, "vocab", (double)from->vocab);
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

/* Compares two builds, or else one build with the job's threads and with one thread. The two take
 * turns, so that whatever disturbs the machine affects both. A team's turn lasts many calls, as in
 * a loop that runs nothing else. */
static void compare(shim_state *state, void *argument) {
    enum { KEPT = 1 << 16 };
    static double calls[2][KEPT];
    static uint64_t random;
    const job *work = argument;
    const pool *from = pool_for(work);
    sampler rivals[] = {make_sampler(work, from, this_library(), work->threads),
                        other_library() ? make_sampler(work, from, other_library(), work->threads)
                                        : make_sampler(work, from, this_library(), 1)};
    bool cold = has_extra(work, "cold");
    size_t turn = 1;
    if (!cold && !other_library()) {
        time_sampler(&rivals[1], from->logits, 0);
        turn += (size_t)(TEAMS_TURN / time_sampler(&rivals[1], from->logits, 0));
    }
    size_t count = 0, first = 0;
    for (; shim_keep_running(state); count += turn) {
        double began = seconds_now();
        for (size_t call = 0; call < 2 * turn; call++) {
            const char *batch = next_batch(from, work->rows, &random, &first);
            if (cold)
                go_cold();
            calls[call / turn][(count + call % turn) % KEPT] =
                time_sampler(&rivals[call / turn], batch, next_random(&random));
        }
        shim_set_seconds(state, (seconds_now() - began) / 2);
    }
    for (size_t rival = 0; rival < 2; rival++) {
        double median = quantile(calls[rival], count < KEPT ? count : KEPT, 50);
        shim_set_counter(state, rival ? "other_us" : "median_us",
                         median * 1e6 / (double)work->rows);
        free_sampler(&rivals[rival]);
    }
}

static job *read_job(const char **name, double *seconds) {
    enum { LONGEST = 8192 };
    char *line = allocate(LONGEST, 1), *fields[MOST_FIELDS];
    if (!fgets(line, LONGEST, stdin))
        return NULL;
    int count = 0;
    for (char *field = strtok(line, "\t\n"); field && count < MOST_FIELDS;
         field = strtok(NULL, "\t\n"))
        fields[count++] = field;
    if (count < FIXED_FIELDS)
        quit("a job needs %d fields with tabs between them: see bench/main.c", FIXED_FIELDS);
    job *work = allocate(1, sizeof *work);
    *name = fields[0];
    *seconds = strtod(fields[1], NULL);
    *work = (job){.sampler = fields[2],
                  .source = fields[3],
                  .vocab = strtoul(fields[4], NULL, 10),
                  .rows = strtoul(fields[5], NULL, 10),
                  .dtype = strcmp(fields[6], "f16") == 0    ? TKD_F16
                           : strcmp(fields[6], "bf16") == 0 ? TKD_BF16
                                                            : TKD_F32,
                  .threads = (uint32_t)strtoul(fields[7], NULL, 10),
                  .extra = fields[8],
                  .options = parse_options(count - FIXED_FIELDS, fields + FIXED_FIELDS)};
    return work;
}

int main(int count, char **arguments) {
    const char *name;
    double seconds;
    if (count == 2 && strcmp(arguments[1], "--samplers") == 0) {
        for (size_t i = 0; tkd_backend_name(i); i++)
            puts(tkd_backend_name(i));
#ifdef HAVE_LLAMA
        puts("llama.cpp\nllama.cpp-nofill");
#endif
        return 0;
    }
    for (job *work; (work = read_job(&name, &seconds));) {
        if (count == 2 && strcmp(arguments[1], "--dump") == 0) {
            const pool *from = pool_for(work);
            return fwrite(from->logits, from->row_bytes, from->rows, stdout) != from->rows;
        }
        shim_register(name, other_library() || has_extra(work, "turns") ? compare : measure, work,
                      seconds);
    }
    return shim_main(count, arguments);
}
