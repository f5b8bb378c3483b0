#include "threads.h"

#include "openmp.h"
#include "platform.h"

static bool run_item(const tkd_work *work, size_t item, size_t next, void *scratch) {
    tkd_status status = work->run(work, item, next < work->items ? next : item, scratch);
    if (work->status)
        work->status[item] = status;
    return status == TKD_OK;
}

/* ---- On the caller's thread ---- */

typedef struct {
    const tkd_work *work;
    size_t first, end;
    void *scratch;
    bool all_good;
} solo;

static void run_solo(void *argument) {
    solo *job = argument;
    for (size_t item = job->first; item < job->end; item++)
        job->all_good &= run_item(job->work, item, item + 1, job->scratch);
}

static bool run_alone(const tkd_context *context, const tkd_work *work, size_t first, size_t end) {
    solo job = {work, first, end, tkd_scratch_of(context, 0), true};
    tkd_in_float_mode(run_solo, &job);
    return job.all_good;
}

/* ---- As a team ---- */

typedef struct {
    const tkd_context *context;
    const tkd_work *work;
    size_t workers;
    atomic_size_t claimed;
    atomic_bool all_good;
    atomic_llong last_arrival, last_finish, busy;
} team;

typedef struct {
    team *shared;
    void *scratch;
} member;

/* Rows differ in cost by 20 times, so threads claim them as they go: in runs while many are left,
 * which lets a row prefetch the next, and one by one at the end. */
static void run_items(void *argument) {
    const member *worker = argument;
    team *shared = worker->shared;
    const tkd_work *work = shared->work;
    for (size_t seen = shared->claimed; seen < work->items; seen = shared->claimed) {
        size_t run = tkd_min_size((work->items - seen) / (8 * shared->workers) + 1, 16);
        size_t first = atomic_fetch_add(&shared->claimed, run);
        size_t end = tkd_min_size(first + run, work->items);
        for (size_t item = first; item < end; item++)
            if (!run_item(work, item, item + 1 < end ? item + 1 : item, worker->scratch))
                shared->all_good = false;
    }
}

static void raise_to(atomic_llong *latest, long long time) {
    for (long long seen = *latest;
         seen < time && !atomic_compare_exchange_weak(latest, &seen, time);)
        continue;
}

static void join_team(void *argument, uint32_t worker) {
    team *shared = argument;
    int64_t arrival = tkd_nanoseconds_now();
    if (worker < shared->workers)
        tkd_in_float_mode(run_items, &(member){shared, tkd_scratch_of(shared->context, worker)});
    int64_t finish = tkd_nanoseconds_now();
    raise_to(&shared->last_arrival, arrival);
    raise_to(&shared->last_finish, finish);
    shared->busy += finish - arrival;
}

/* How far a call has got. */
typedef struct {
    size_t done;
    int64_t busy; /* of all threads together */
    bool all_good;
} progress;

/* False if there is no team to be had. */
static bool finish_as_team(tkd_context *context, const tkd_work *work, progress *call) {
    int64_t start = tkd_nanoseconds_now();
    team shared = {context,    work,           tkd_min_size(context->threads, work->items),
                   call->done, call->all_good, start,
                   start,      call->busy};
    if (context->parallel_for)
        context->parallel_for(context->pool, (uint32_t)shared.workers, join_team, &shared);
    else if (!tkd_run_team(context->threads, join_team, &shared))
        return false;
    int64_t end = tkd_nanoseconds_now();
    tkd_note_team(&context->forecast, start, end,
                  (shared.last_arrival - start) + (end - shared.last_finish));
    *call = (progress){tkd_min_size(shared.claimed, work->items), shared.busy, shared.all_good};
    return call->done == work->items; /* unless the host's pool ran no task */
}

/* Starts the team at once if the last calls say that the team pays. Otherwise the caller's thread
 * starts alone, and asks again as it learns what these rows cost. */
static bool run_with_help(tkd_context *context, const tkd_work *work) {
    tkd_forecast *forecast = &context->forecast;
    progress call = {.all_good = true};
    int64_t start = tkd_nanoseconds_now(), each = tkd_expected_item(forecast, work->vocab);
    size_t run = 16384 / work->vocab + 1; /* enough to hide the cost of the clock */
    while (call.done < work->items) {
        bool pays = context->force_threads ||
                    tkd_team_pays(forecast, start, work->items - call.done, each, context->threads);
        if (pays && finish_as_team(context, work, &call))
            break;
        size_t end = tkd_min_size(call.done + run, work->items);
        call.all_good &= run_alone(context, work, call.done, end);
        call.done = end;
        call.busy = tkd_nanoseconds_now() - start;
        each = call.busy / (int64_t)tkd_max_size(call.done, 1);
    }
    tkd_note_call(forecast, start, tkd_nanoseconds_now(),
                  call.busy / (int64_t)tkd_max_size(call.done, 1), work->vocab);
    return call.all_good;
}

static tkd_status run_somehow(tkd_context *context, const tkd_work *work) {
    size_t workers = tkd_min_size(context->threads, work->items);
    bool has_help = workers > 1 && (context->parallel_for || tkd_can_start_team());
    size_t bytes = context->backend->algorithm->scratch_bytes(work->vocab) + work->more_scratch;
    if (tkd_reserve(context, has_help ? workers : 1, bytes) != TKD_OK)
        return TKD_ERR_MEMORY;
    bool all_good =
        has_help ? run_with_help(context, work) : run_alone(context, work, 0, work->items);
    return all_good ? TKD_OK : TKD_ERR_ROWS;
}

tkd_status tkd_run(tkd_context *context, const tkd_work *work) {
    if (work->items == 0)
        return TKD_OK;
    if (atomic_flag_test_and_set_explicit(&context->busy, memory_order_acquire))
        return TKD_ERR_BUSY;
    tkd_status status = run_somehow(context, work);
    atomic_flag_clear_explicit(&context->busy, memory_order_release);
    return status;
}
