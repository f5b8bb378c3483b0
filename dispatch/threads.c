#include "threads.h"

#include "float_mode.h"
#include "fork.h"

#ifdef _OPENMP
#include <omp.h>
#include <time.h>
#endif

static bool run_item(const tkd_work *work, size_t item, size_t next, void *scratch) {
    tkd_status status = work->run(work, item, next < work->items ? next : item, scratch);
    if (work->status)
        work->status[item] = status;
    return status == TKD_OK;
}

static bool run_alone(const tkd_work *work, size_t first, size_t end, void *scratch) {
    bool all_good = true;
    tkd_float_mode host;
    tkd_enter_float_mode(&host);
    for (size_t item = first; item < end; item++)
        all_good &= run_item(work, item, item + 1, scratch);
    tkd_leave_float_mode(&host);
    return all_good;
}

static tkd_status run_all_alone(tkd_context *context, const tkd_work *work) {
    if (tkd_reserve(context, 1, work->vocab) != TKD_OK)
        return TKD_ERR_MEMORY;
    return run_alone(work, 0, work->items, tkd_scratch_of(context, 0)) ? TKD_OK : TKD_ERR_ROWS;
}

#ifdef _OPENMP

/* After a model step the team is asleep, and waking it costs up to this. */
#define WAKING_NANOSECONDS 250000
#define LOGITS_PER_NANOSECOND 20 /* no row goes much faster */

/* Rows differ in cost by 20 times, so threads claim them as they go: in runs while many are left,
 * which lets a row prefetch the next, and one by one at the end. */
static bool run_share(const tkd_work *work, atomic_size_t *claimed, size_t workers, void *scratch) {
    bool all_good = true;
    tkd_float_mode host;
    tkd_enter_float_mode(&host);
    for (size_t seen = *claimed; seen < work->items; seen = *claimed) {
        size_t run = tkd_min_size((work->items - seen) / (8 * workers) + 1, 16);
        size_t first = atomic_fetch_add(claimed, run);
        size_t end = tkd_min_size(first + run, work->items);
        for (size_t item = first; item < end; item++)
            all_good &= run_item(work, item, item + 1 < end ? item + 1 : item, scratch);
    }
    tkd_leave_float_mode(&host);
    return all_good;
}

/* The team is always whole, even for few items: GNU OpenMP ends and restarts threads whenever its
 * size changes. */
static bool run_team(const tkd_context *context, const tkd_work *work, size_t first) {
    size_t workers = tkd_min_size(context->threads, work->items);
    atomic_size_t claimed = first;
    atomic_bool all_good = true;
#pragma omp parallel num_threads((int)context->threads)
    {
        size_t worker = (size_t)omp_get_thread_num();
        if (worker < workers &&
            !run_share(work, &claimed, workers, tkd_scratch_of(context, worker)))
            all_good = false;
    }
    return all_good;
}

static uint64_t nanoseconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static bool team_would_gain(const tkd_context *context, size_t left, uint64_t nanoseconds_each) {
    size_t rounds = (left + context->threads - 1) / context->threads;
    return context->force_threads || (left - rounds) * nanoseconds_each > WAKING_NANOSECONDS;
}

/* What a row costs depends on its logits, so the caller's thread starts alone and times itself. */
static tkd_status run_somehow(tkd_context *context, const tkd_work *work) {
    /* One team at a time in the process: teams that outnumber the CPUs spin against each other. */
    static atomic_flag team_is_out = ATOMIC_FLAG_INIT;
    if (context->threads == 1 || work->items == 1 || tkd_has_forked() || omp_get_level() > 0)
        return run_all_alone(context, work);
    if (tkd_reserve(context, tkd_min_size(context->threads, work->items), work->vocab) != TKD_OK)
        return TKD_ERR_MEMORY;

    bool all_good = true;
    uint64_t start = nanoseconds_now(), each = work->vocab / LOGITS_PER_NANOSECOND;
    size_t run = 16384 / work->vocab + 1; /* enough to hide the cost of the clock */
    for (size_t done = 0; done < work->items;) {
        if (team_would_gain(context, work->items - done, each) &&
            !atomic_flag_test_and_set(&team_is_out)) {
            all_good &= run_team(context, work, done);
            atomic_flag_clear(&team_is_out);
            break;
        }
        size_t end = tkd_min_size(done + run, work->items);
        all_good &= run_alone(work, done, end, tkd_scratch_of(context, 0));
        done = end;
        each = (nanoseconds_now() - start) / tkd_max_size(done, 1);
    }
    return all_good ? TKD_OK : TKD_ERR_ROWS;
}

#else

static tkd_status run_somehow(tkd_context *context, const tkd_work *work) {
    return run_all_alone(context, work);
}

#endif

tkd_status tkd_run(tkd_context *context, const tkd_work *work) {
    if (work->items == 0)
        return TKD_OK;
    if (atomic_flag_test_and_set_explicit(&context->busy, memory_order_acquire))
        return TKD_ERR_BUSY;
    tkd_status status = run_somehow(context, work);
    atomic_flag_clear_explicit(&context->busy, memory_order_release);
    return status;
}
