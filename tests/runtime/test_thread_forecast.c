/* When a call starts its team of threads. The times are made up, except in the last test, whose
 * rows only sleep. */
#include "runtime/context.h"
#include "support/support.h"

#include <time.h>
#ifdef _OPENMP
#include <omp.h>
#endif

#define VOCAB 100000
#define MICROSECOND 1000

typedef struct {
    size_t threads, rows;
    int64_t each, gap, awake, asleep; /* in microseconds */
} machine;

static int64_t now = 1;

/* Runs calls on a model of a machine, and returns their time as a fraction of one thread's. */
static double fraction_alone(tkd_forecast *forecast, machine on, size_t calls) {
    int64_t spent = 0, team_ended = 0, busy = (int64_t)on.rows * on.each * MICROSECOND;
    for (size_t call = 0; call < calls; call++) {
        int64_t start = now += on.gap * MICROSECOND, each = tkd_expected_item(forecast, VOCAB);
        if (tkd_team_pays(forecast, start, on.rows, each, on.threads)) {
            int64_t overhead = (start - team_ended < 1000000 ? on.awake : on.asleep) * MICROSECOND;
            team_ended = now += overhead + busy / (int64_t)on.threads;
            tkd_note_team(forecast, start, now, overhead);
        } else {
            now += busy;
        }
        tkd_note_call(forecast, start, now, on.each * MICROSECOND, VOCAB);
        spent += now - start;
    }
    return (double)spent / ((double)busy * (double)calls);
}

START_TEST(a_team_is_used_where_it_pays_and_costs_little_elsewhere) {
    static const int64_t costs[] = {1, 3, 10, 30, 100, 300}, wakings[] = {20, 100, 500, 2000};
    for (size_t cost = 0; cost < COUNT(costs); cost++) {
        for (size_t waking = 0; waking < COUNT(wakings); waking++) {
            /* Calls in a loop; after a model's step; or in a loop whose threads never spin. */
            machine on = {_i % 2 ? 8 : 2,
                          8,
                          costs[cost],
                          _i / 2 == 1 ? 20000 : 5,
                          _i / 2 == 2 ? wakings[waking] : 3,
                          wakings[waking]};
            double overhead = (double)(on.gap > 1000 ? on.asleep : on.awake);
            double best = fmin(1, 1.0 / (double)on.threads + overhead / (double)(8 * on.each));
            tkd_forecast forecast = {0};
            fraction_alone(&forecast, on, 5000);
            ck_assert_double_le(fraction_alone(&forecast, on, 50000), best + 0.05);
        }
    }
}
END_TEST

START_TEST(a_bad_spell_is_forgotten) {
    tkd_forecast forecast = {0};
    machine calm = {2, 8, 40, 20000, 3, 50}, crowded = calm;
    crowded.asleep = 10000;
    fraction_alone(&forecast, calm, 100);
    fraction_alone(&forecast, crowded, 1);
    ck_assert_double_le(fraction_alone(&forecast, calm, 10), 0.7);
    fraction_alone(&forecast, crowded, 500);
    ck_assert_double_ge(fraction_alone(&forecast, calm, 10), 0.99);
    fraction_alone(&forecast, calm, 2000);
    ck_assert_double_le(fraction_alone(&forecast, calm, 10), 0.7);
}
END_TEST

#ifdef _OPENMP
static atomic_int rows_alone;

static tkd_status slow_sample(const tkd_request *request, const tkd_outputs *outputs) {
    rows_alone += !omp_in_parallel();
    nanosleep(&(struct timespec){0, 5000000}, NULL);
    return tkd_pipeline.sample(request, outputs);
}

START_TEST(a_context_remembers_that_its_rows_are_costly) {
    enum { ROWS = 4 };
    tkd_context *context = new_context(0, 2);
    tkd_algorithm slow = tkd_pipeline;
    slow.sample = slow_sample;
    tkd_backend slowed = *context->backend;
    slowed.algorithm = &slow;
    context->backend = &slowed;
    context->force_threads = false;

    tkd_params params = seeded_params();
    tkd_batch batch = tkd_batch_of(make_rows(ROWS, VOCAB, SHAPE_PEAKED, 1), ROWS, VOCAB, &params);
    tkd_outputs outputs = tkd_outputs_of((int32_t[ROWS]){0}, NULL);
    for (int call = 0; call < 3; call++) {
        rows_alone = 0;
        ck_assert_int_eq(tkd_sample(context, &batch, &outputs), TKD_OK);
        ck_assert_int_eq(rows_alone, call == 0);
    }
    tkd_context_destroy(context);
}
END_TEST
#endif

void add_thread_forecast_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_team_is_used_where_it_pays_and_costs_little_elsewhere, 0, 6);
    tcase_add_test(tests, a_bad_spell_is_forgotten);
#ifdef _OPENMP
    tcase_add_test(tests, a_context_remembers_that_its_rows_are_costly);
#endif
}
