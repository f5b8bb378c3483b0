/* The library inside a host's process: fork, threads, float modes, small stacks, odd CPUs. */
#include "runtime/context.h"
#include "runtime/cpu.h"
#include "support/scenario.h"
#include "support/support.h"

#include <fenv.h>
#include <limits.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef _OPENMP
#include <omp.h>
#endif
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

/* Safe on any thread: it touches no global and asserts nothing. */
static uint64_t hash_of_batch(tkd_context *context, uint64_t seed, size_t rows, size_t vocab) {
    scenario made;
    make_scenario(&made, &(chooser){.state = seed}, CALL_ANY, rows, vocab);
    uint64_t hash = run_scenario(&made, context);
    free_scenario(&made);
    return hash;
}

START_TEST(a_forked_child_gives_the_same_tokens) {
    tkd_context *context = new_context(0, 2);
    uint64_t expected = hash_of_batch(context, 1, 8, 3000);
    pid_t child = fork();
    if (child == 0) {
        alarm(60); /* a hang becomes a failure */
        tkd_config config = tkd_default_config();
        config.threads = 2;
        config.force_threads = 1;
        tkd_context *fresh;
        _exit(tkd_context_create(&config, &fresh) != TKD_OK ||
              tkd_context_threads(fresh) != tkd_context_threads(context) ||
              hash_of_batch(context, 1, 8, 3000) != expected ||
              hash_of_batch(fresh, 1, 8, 3000) != expected);
    }
    int outcome;
    ck_assert_int_eq(waitpid(child, &outcome, 0), child);
    ck_assert_int_eq(outcome, 0);
    ck_assert(hash_of_batch(context, 1, 8, 3000) == expected);
    tkd_context_destroy(context);
}
END_TEST

typedef struct {
    tkd_context *context;
    size_t rounds, rows, vocab;
    uint64_t hash;
} job;

static void *run_job(void *argument) {
    job *own = argument;
    own->hash = 0;
    for (size_t seed = 0; seed < own->rounds; seed++)
        own->hash += hash_of_batch(own->context, seed, own->rows, own->vocab);
    return NULL;
}

static uint64_t expected_of(job like) {
    like.context = reference();
    run_job(&like);
    return like.hash;
}

START_TEST(one_context_per_host_thread) {
    job jobs[4];
    pthread_t threads[4];
    for (size_t i = 0; i < 4; i++) {
        jobs[i] = (job){new_context(i % backend_count(), _i ? 8 : 1), 24, 6, 900, 0};
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run_job, &jobs[i]), 0);
    }
    for (size_t i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
        ck_assert(jobs[i].hash == expected_of(jobs[i]));
        tkd_context_destroy(jobs[i].context);
    }
}
END_TEST

START_TEST(a_context_in_use_is_refused) {
    tkd_context *context = new_context(0, 1);
    tkd_params params = seeded_params();
    tkd_batch batch = tkd_batch_of((const float[]){0}, 1, 1, &params);
    tkd_outputs outputs = tkd_outputs_of(NULL, NULL);
    atomic_flag_test_and_set(&context->busy);
    ck_assert_int_eq(tkd_sample(context, &batch, &outputs), TKD_ERR_BUSY);
    atomic_flag_clear(&context->busy);
    ck_assert_int_eq(tkd_sample(context, &batch, &outputs), TKD_OK);
    tkd_context_destroy(context);
}
END_TEST

#ifdef _OPENMP
START_TEST(no_more_threads_than_cpus) {
    tkd_config config = tkd_default_config();
    config.threads = (uint32_t)fmin(4 * omp_get_num_procs(), TKD_MAX_THREADS);
    tkd_context *context;
    ck_assert_int_eq(tkd_context_create(&config, &context), TKD_OK);
    ck_assert_int_eq(tkd_context_threads(context), omp_get_num_procs());
    ck_assert(hash_of_batch(context, 0, 12, 64000) == hash_of_batch(backend(0), 0, 12, 64000));
    tkd_context_destroy(context);
}
END_TEST

/* A context has scratch for each thread that it has used, so the scratch shows the team's size. */
START_TEST(no_team_inside_the_hosts_team) {
    job jobs[2] = {{new_context(0, 4), 8, 6, 900, 0}, {new_context(0, 1), 8, 6, 900, 0}};
    omp_set_max_active_levels(2);
#pragma omp parallel for num_threads(2)
    for (int i = 0; i < 2; i++)
        run_job(&jobs[i]);
    ck_assert(jobs[0].hash == expected_of(jobs[0]) && jobs[1].hash == jobs[0].hash);
    size_t for_one = tkd_context_scratch_bytes(jobs[1].context);
    ck_assert_uint_eq(tkd_context_scratch_bytes(jobs[0].context), for_one);
    run_job(&jobs[0]);
    ck_assert_uint_eq(tkd_context_scratch_bytes(jobs[0].context), 4 * for_one);
    tkd_context_destroy(jobs[0].context);
    tkd_context_destroy(jobs[1].context);
}
END_TEST
#endif

static void flush_subnormals(bool on) {
#if defined(__x86_64__)
    _mm_setcsr((_mm_getcsr() & ~0x8040u) | (on ? 0x8040u : 0));
#elif defined(__aarch64__)
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"((control & ~(1ul << 24)) | (uint64_t)on << 24));
#else
    (void)on;
#endif
}

/* The rounding and flushing that arithmetic shows on this thread, as a number. */
static int observed_mode(void) {
    volatile float tiny = 1e-40f, one = 1, small = 1e-10f;
    return (tiny * one > 0) | (one + small > one) << 1 | (one - small < one) << 2 |
           (small - one > -one) << 3;
}

/* Sets the mode in the library's workers too, since OpenMP gives the library these threads. */
static void set_mode_everywhere(int rounding, bool flush) {
#ifdef _OPENMP
#pragma omp parallel num_threads(2)
#endif
    {
        fesetround(rounding);
        flush_subnormals(flush);
    }
}

static int count_threads_in_mode(int mode) {
    int count = 0;
#ifdef _OPENMP
#pragma omp parallel num_threads(2) reduction(+ : count)
#endif
    count += observed_mode() == mode;
    return count;
}

START_TEST(the_hosts_float_mode_changes_nothing) {
    static const int roundings[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    tkd_context *context = new_context((size_t)_i, 2);
    tkd_params greedy = seeded_params();
    greedy.temperature = 0;
    for (uint64_t seed = 0; seed < 16; seed++) {
        scenario made;
        make_scenario(&made, &(chooser){.state = seed}, CALL_ANY, 12, 4000);
        uint64_t expected = run_scenario(&made, reference());
        set_mode_everywhere(roundings[seed % 4], true);
        int mode = observed_mode(), threads = count_threads_in_mode(mode);
        feclearexcept(FE_ALL_EXCEPT);
        int32_t token = token_of(context, greedy, FLOATS(0, 1e-40f)), both[2];
        tkd_batch two_rows = tkd_batch_of((const float[]){0, 1, 1, 0}, 2, 2, &greedy);
        tkd_outputs outputs = tkd_outputs_of(both, NULL);
        tkd_sample(context, &two_rows, &outputs);
        int raised = fetestexcept(FE_ALL_EXCEPT);
        uint64_t actual = run_scenario(&made, context);
        bool restored = count_threads_in_mode(mode) == threads;
        set_mode_everywhere(FE_TONEAREST, false);
        ck_assert(actual == expected && token == 1 && restored && !raised);
        free_scenario(&made);
    }
    tkd_context_destroy(context);
}
END_TEST

#ifdef __aarch64__
static uint64_t swap_control_register(uint64_t value) {
    uint64_t before;
    __asm__ volatile("mrs %0, fpcr" : "=r"(before));
    __asm__ volatile("msr fpcr, %0" : : "r"(value) : "memory");
    return before;
}

/* In Arm's alternative format, these halves would be -65536, 65536 and 98304. */
START_TEST(arms_half_precision_modes_change_nothing) {
    const uint64_t alternative_halves = 1 << 26, default_nan = 1 << 25;
    const uint16_t halves[] = {0xfc00, 0x7c00, 0x7e00, 0x0001};
    const uint32_t expected[] = {0xff800000, 0x7f800000, 0x7fc00000, 0x33800000};
    tkd_params params = seeded_params();
    tkd_batch batch = tkd_batch_of(halves, 1, COUNT(halves), &params);
    batch.dtype = TKD_F16;
    float widened[COUNT(halves)];
    tkd_context *context = BACKEND;
    uint64_t usual = swap_control_register(alternative_halves | default_nan);
    tkd_status status = tkd_edit_logits(context, &batch, widened, NULL);
    ck_assert(swap_control_register(usual) == (alternative_halves | default_nan) && !status);
    ck_assert_mem_eq(widened, expected, sizeof expected);
}
END_TEST
#endif

START_TEST(a_64_kib_stack_is_enough) {
    job own = {BACKEND, is_light() ? 4 : 8, 1, 262144, 0};
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    /* AArch64 allows no less than 128 KiB. */
    size_t size = PTHREAD_STACK_MIN > 65536 ? PTHREAD_STACK_MIN : 65536;
    ck_assert_int_eq(pthread_attr_setstacksize(&attributes, size), 0);
    ck_assert_int_eq(pthread_create(&thread, &attributes, run_job, &own), 0);
    pthread_join(thread, NULL);
    uint64_t on_small_stack = own.hash;
    own.context = backend(0);
    run_job(&own);
    ck_assert(own.hash == on_small_stack);
    pthread_attr_destroy(&attributes);
}
END_TEST

START_TEST(a_backend_needs_the_cpu_and_the_system) {
    const tkd_x86_cpu full = {~0u, ~0u, 0xe7};
    ck_assert(tkd_runs_avx512(full));
    const tkd_x86_cpu zmm_not_saved = {~0u, ~0u, 0x07}, ymm_not_saved = {~0u, ~0u, 0x03};
    ck_assert(!tkd_runs_avx512(zmm_not_saved) && tkd_runs_avx2(zmm_not_saved));
    ck_assert(!tkd_runs_avx2(ymm_not_saved));
    const tkd_x86_cpu without_dq = {~0u, ~(1u << 17), 0xe7}, without_fma = {~(1u << 12), ~0u, 0xe7};
    ck_assert(!tkd_runs_avx512(without_dq) && tkd_runs_avx2(without_dq));
    ck_assert(!tkd_runs_avx512(without_fma) && !tkd_runs_avx2(without_fma));
}
END_TEST

void add_host_process_tests(TCase *tests) {
    tcase_add_test(tests, a_forked_child_gives_the_same_tokens);
    tcase_add_loop_test(tests, one_context_per_host_thread, 0, 2);
    tcase_add_test(tests, a_context_in_use_is_refused);
#ifdef _OPENMP
    tcase_add_test(tests, no_more_threads_than_cpus);
    tcase_add_test(tests, no_team_inside_the_hosts_team);
#endif
    add_backend_test(tests, the_hosts_float_mode_changes_nothing);
#ifdef __aarch64__
    add_backend_test(tests, arms_half_precision_modes_change_nothing);
#endif
    add_backend_test(tests, a_64_kib_stack_is_enough);
    tcase_add_test(tests, a_backend_needs_the_cpu_and_the_system);
}
