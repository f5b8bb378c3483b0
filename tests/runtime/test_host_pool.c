/* Calls that run on a host's own parallel-for instead of OpenMP. */
#include "support/scenario.h"
#include "support/support.h"

#include <fenv.h>
#include <pthread.h>
#include <unistd.h>

#define THREADS 5

typedef struct {
    tkd_task task;
    void *argument;
    uint32_t index;
} pool_task;

static void *run_pool_task(void *argument) {
    const pool_task *own = argument;
    fesetround(FE_UPWARD);
    own->task(own->argument, own->index);
    return NULL;
}

enum { ON_THREADS, IN_TURN, NOT_AT_ALL, WAYS };

typedef struct {
    int way;
    uint32_t most_tasks;
} test_pool;

static void run_tasks(void *pool, uint32_t count, tkd_task task, void *argument) {
    test_pool *own = pool;
    pthread_t threads[THREADS];
    pool_task tasks[THREADS];
    own->most_tasks = count > own->most_tasks ? count : own->most_tasks;
    for (uint32_t i = count; i-- > 0;) {
        tasks[i] = (pool_task){task, argument, i};
        if (own->way == IN_TURN)
            task(argument, i);
        else if (own->way == ON_THREADS &&
                 pthread_create(&threads[i], NULL, run_pool_task, &tasks[i]))
            abort();
    }
    for (uint32_t i = 0; own->way == ON_THREADS && i < count; i++)
        pthread_join(threads[i], NULL);
}

START_TEST(the_hosts_pool_gives_the_same_results) {
    test_pool pool = {.way = _i};
    tkd_config config = tkd_default_config();
    config.threads = THREADS;
    config.force_threads = 1;
    config.parallel_for = run_tasks;
    config.pool = &pool;
    tkd_context *context;
    ck_assert_int_eq(tkd_context_create(&config, &context), TKD_OK);
    ck_assert_uint_eq(tkd_context_threads(context), THREADS);
    for (uint64_t seed = 0; seed < (is_light() ? 10 : 50); seed++) {
        scenario made;
        make_scenario(&made, &(chooser){.state = seed}, CALL_ANY, 9, 1500);
        ck_assert(run_scenario(&made, context) == run_scenario(&made, reference()));
        free_scenario(&made);
    }
    ck_assert_uint_eq(pool.most_tasks, THREADS);
    tkd_context_destroy(context);
}
END_TEST

START_TEST(its_default_count_is_of_the_cpus) {
    tkd_config config = tkd_default_config();
    config.parallel_for = run_tasks;
    tkd_context *context;
    ck_assert_int_eq(tkd_context_create(&config, &context), TKD_OK);
    ck_assert_int_ge(tkd_context_threads(context), 1);
    ck_assert_int_le(tkd_context_threads(context), sysconf(_SC_NPROCESSORS_ONLN));
    tkd_context_destroy(context);
}
END_TEST

void add_host_pool_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_hosts_pool_gives_the_same_results, 0, WAYS);
    tcase_add_test(tests, its_default_count_is_of_the_cpus);
}
