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

static int64_t nanoseconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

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

/* A call so far. */
typedef struct {
    size_t done;
    int64_t busy; /* of all threads together */
    bool all_good;
} progress;

static void raise_to(atomic_llong *latest, long long time) {
    for (long long seen = *latest;
         seen < time && !atomic_compare_exchange_weak(latest, &seen, time);)
        continue;
}

/* The team is always whole, even for few items: GNU OpenMP ends and restarts threads whenever its
 * size changes. There is no reduction, for which Clang would export a symbol. */
static void finish_as_team(tkd_context *context, const tkd_work *work, progress *call) {
    size_t workers = tkd_min_size(context->threads, work->items);
    atomic_size_t claimed = call->done;
    atomic_bool all_good = call->all_good;
    int64_t start = nanoseconds_now();
    atomic_llong last_arrival = start, last_finish = start, busy = call->busy;
#pragma omp parallel num_threads((int)context->threads)
    {
        size_t worker = (size_t)omp_get_thread_num();
        int64_t arrival = nanoseconds_now();
        if (worker < workers &&
            !run_share(work, &claimed, workers, tkd_scratch_of(context, worker)))
            all_good = false;
        int64_t finish = nanoseconds_now();
        raise_to(&last_arrival, arrival);
        raise_to(&last_finish, finish);
        busy += finish - arrival;
    }
    int64_t end = nanoseconds_now();
    tkd_note_team(&context->forecast, start, end, (last_arrival - start) + (end - last_finish));
    *call = (progress){work->items, busy, all_good};
}

/* Starts the team at once if the last calls say that it pays. Otherwise the caller's thread starts
 * alone, and asks again as it learns what these rows cost. */
static tkd_status run_somehow(tkd_context *context, const tkd_work *work) {
    /* One team at a time in the process: teams that outnumber the CPUs spin against each other. */
    static atomic_flag team_is_out = ATOMIC_FLAG_INIT;
    if (context->threads == 1 || work->items == 1 || tkd_has_forked() || omp_get_level() > 0)
        return run_all_alone(context, work);
    if (tkd_reserve(context, tkd_min_size(context->threads, work->items), work->vocab) != TKD_OK)
        return TKD_ERR_MEMORY;

    tkd_forecast *forecast = &context->forecast;
    progress call = {.all_good = true};
    int64_t start = nanoseconds_now(), each = tkd_expected_item(forecast, work->vocab);
    size_t run = 16384 / work->vocab + 1; /* enough to hide the cost of the clock */
    while (call.done < work->items) {
        bool pays = context->force_threads ||
                    tkd_team_pays(forecast, start, work->items - call.done, each, context->threads);
        if (pays && !atomic_flag_test_and_set(&team_is_out)) {
            finish_as_team(context, work, &call);
            atomic_flag_clear(&team_is_out);
            break;
        }
        size_t end = tkd_min_size(call.done + run, work->items);
        call.all_good &= run_alone(work, call.done, end, tkd_scratch_of(context, 0));
        call.done = end;
        call.busy = nanoseconds_now() - start;
        each = call.busy / (int64_t)tkd_max_size(call.done, 1);
    }
    tkd_note_call(forecast, start, nanoseconds_now(),
                  call.busy / (int64_t)tkd_max_size(call.done, 1), work->vocab);
    return call.all_good ? TKD_OK : TKD_ERR_ROWS;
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
