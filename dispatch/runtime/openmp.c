#include "openmp.h"

#ifdef _OPENMP

#include "platform.h"

#include <omp.h>
#include <stdatomic.h>

/* One team at a time in the process: teams that outnumber the CPUs spin against each other. */
static atomic_flag team_is_out = ATOMIC_FLAG_INIT;

/* The team is always whole, even for few items: GNU OpenMP ends and restarts threads whenever its
 * size changes. There is no `reduction` clause, for which Clang would export a symbol. */
static void run_in_region(uint32_t threads, tkd_task task, void *argument) {
#pragma omp parallel num_threads((int)threads)
    task(argument, (uint32_t)omp_get_thread_num());
}

#ifdef _WIN32

static void run_safely(uint32_t threads, tkd_task task, void *argument) {
    run_in_region(threads, task, argument);
}

#else

#include <pthread.h>

/* GNU OpenMP keeps a thread's team between regions. A forked child inherits the record of that team
 * without its threads, and waits for them for ever. So the team is ended before each fork.
 *
 * A library that is loaded into a forked child came too late for that, and cannot tell whether the
 * parent had a team. There it leaves OpenMP alone, and starts threads of its own. */
static bool missed_a_fork;

static void end_team_before_fork(void) {
    if (!missed_a_fork)
        omp_pause_resource_all(omp_pause_soft);
}

/* The thread that had the team does not exist in the child. */
static void free_team_in_child(void) { atomic_flag_clear(&team_is_out); }

__attribute__((constructor)) static void watch_for_forks(void) {
    missed_a_fork = tkd_was_born_by_fork();
    pthread_atfork(end_team_before_fork, NULL, free_team_in_child);
}

typedef struct {
    tkd_task task;
    void *argument;
    atomic_uint joined;
} own_team;

static void *join_own_team(void *argument) {
    own_team *team = argument;
    team->task(team->argument, atomic_fetch_add(&team->joined, 1));
    return NULL;
}

/* A thread that cannot be started is left out. */
static void run_on_own_threads(uint32_t threads, tkd_task task, void *argument) {
    static pthread_t helpers[TKD_MAX_THREADS]; /* guarded by team_is_out */
    own_team team = {task, argument, 0};
    size_t started = 0;
    while (started + 1 < threads && !pthread_create(&helpers[started], NULL, join_own_team, &team))
        started++;
    join_own_team(&team);
    while (started)
        pthread_join(helpers[--started], NULL);
}

static void run_safely(uint32_t threads, tkd_task task, void *argument) {
    (missed_a_fork ? run_on_own_threads : run_in_region)(threads, task, argument);
}

#endif

bool tkd_can_start_team(void) { return omp_get_level() == 0; }

bool tkd_run_team(uint32_t threads, tkd_task task, void *argument) {
    if (atomic_flag_test_and_set(&team_is_out))
        return false;
    run_safely(threads, task, argument);
    atomic_flag_clear(&team_is_out);
    return true;
}

#else

bool tkd_can_start_team(void) { return false; }

bool tkd_run_team(uint32_t threads, tkd_task task, void *argument) {
    (void)threads, (void)task, (void)argument;
    return false;
}

#endif
