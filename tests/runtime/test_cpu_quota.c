/* The default thread count in a container. The linker redirects fopen to made-up files. */
#include "support/support.h"

#include <stdio.h>
#ifdef _OPENMP
#include <omp.h>
#endif

typedef struct {
    uint32_t threads;
    const char *files[4][2]; /* path and content */
} container;

static const container *inside;

static FILE *open_inside(const char *path) {
    for (size_t i = 0; i < COUNT(inside->files) && inside->files[i][0]; i++)
        if (strcmp(inside->files[i][0], path) == 0)
            return fmemopen((char *)inside->files[i][1], strlen(inside->files[i][1]), "r");
    return NULL;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
FILE *__real_fopen64(const char *path, const char *mode);

FILE *__wrap_fopen64(const char *path, const char *mode) {
    return inside ? open_inside(path) : __real_fopen64(path, mode);
}
/* NOLINTEND(bugprone-reserved-identifier) */

#ifdef _OPENMP
#define HOST_CPUS 96
#define GROUPS "/proc/self/cgroup"
#define MOUNT "/sys/fs/cgroup"

static const container containers[] = {
    {2, {{GROUPS, "0::/\n"}, {MOUNT "/cpu.max", "200000 100000\n"}}},
    {1, {{GROUPS, "0::/\n"}, {MOUNT "/cpu.max", "5000 100000\n"}}},
    {3,
     {{GROUPS, "0::/pods/one/main\n"},
      {MOUNT "/pods/one/main/cpu.max", "max 100000\n"},
      {MOUNT "/pods/one/cpu.max", "250000 100000\n"},
      {MOUNT "/pods/cpu.max", "800000 100000\n"}}},
    {4,
     {{GROUPS, "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n0::/\n"},
      {MOUNT "/cpu/cpu.cfs_quota_us", "200000\n"},
      {MOUNT "/cpu/cpu.cfs_period_us", "50000\n"}}},
    {HOST_CPUS,
     {{GROUPS, "1:cpu:/\n"},
      {MOUNT "/cpu/cpu.cfs_quota_us", "-1\n"},
      {MOUNT "/cpu/cpu.cfs_period_us", "100000\n"}}},
    {HOST_CPUS, {{GROUPS, "nonsense\n0::/\n"}, {MOUNT "/cpu.max", "max 100000\n"}}},
    {HOST_CPUS, {{NULL, NULL}}},
};

static uint32_t threads_in(const container *where, uint32_t wanted) {
    tkd_config config = tkd_default_config();
    config.threads = wanted;
    config.force_threads = 1; /* as if this machine had the host's CPUs */
    int usual = omp_get_max_threads();
    tkd_context *context;
    omp_set_num_threads(HOST_CPUS);
    inside = where;
    tkd_context_create(&config, &context);
    inside = NULL;
    omp_set_num_threads(usual);
    uint32_t threads = tkd_context_threads(context);
    tkd_context_destroy(context);
    return threads;
}

START_TEST(the_default_follows_the_quota) {
    ck_assert_uint_eq(threads_in(&containers[_i], 0), containers[_i].threads);
    ck_assert_uint_eq(threads_in(&containers[_i], 7), 7);
}
END_TEST
#endif

START_TEST(the_real_files_give_at_least_one_thread) {
    tkd_context *context;
    ck_assert_int_eq(tkd_context_create(NULL, &context), TKD_OK);
    ck_assert_uint_ge(tkd_context_threads(context), 1);
    tkd_context_destroy(context);
}
END_TEST

void add_cpu_quota_tests(TCase *tests) {
#ifdef _OPENMP
    tcase_add_loop_test(tests, the_default_follows_the_quota, 0, COUNT(containers));
#endif
    tcase_add_test(tests, the_real_files_give_at_least_one_thread);
}
