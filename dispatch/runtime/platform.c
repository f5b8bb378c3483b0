#if defined(__linux__) && !defined(_DEFAULT_SOURCE)
#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier): POSIX, under -std=c11 too */
#endif
#include "platform.h"

#include "base/compiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* ---- The CPU ---- */

#ifdef TKD_HAS_X86
#include <cpuid.h>

tkd_x86_cpu tkd_read_x86_cpu(void) {
    tkd_x86_cpu cpu = {0, 0, 0};
    unsigned eax, ebx, ecx, edx;
    if (__get_cpuid(1, &eax, &ebx, &ecx, &edx))
        cpu.leaf1_ecx = ecx;
    if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx))
        cpu.leaf7_ebx = ebx;
    if (cpu.leaf1_ecx & bit_OSXSAVE)
        __asm__ volatile("xgetbv" : "=a"(cpu.xcr0), "=d"(edx) : "c"(0));
    return cpu;
}
#else
tkd_x86_cpu tkd_read_x86_cpu(void) { return (tkd_x86_cpu){0, 0, 0}; }
#endif

/* ---- The CPU's floating-point mode ---- */

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>

typedef unsigned float_mode;

static void enter_float_mode(float_mode *host) {
    *host = _mm_getcsr();
    _mm_setcsr(_MM_MASK_MASK);
}

static void leave_float_mode(const float_mode *host) { _mm_setcsr(*host); }
#elif defined(__aarch64__) && defined(TKD_HAS_EXTENSIONS)
/* fesetenv would leave the half-precision format and the default-NaN mode as the host set them. */
typedef struct {
    uint64_t control, status;
} float_mode;

static void enter_float_mode(float_mode *host) {
    __asm__ volatile("mrs %0, fpcr" : "=r"(host->control));
    __asm__ volatile("mrs %0, fpsr" : "=r"(host->status));
    if (host->control)
        __asm__ volatile("msr fpcr, xzr" : : : "memory");
}

static void leave_float_mode(const float_mode *host) {
    if (host->control)
        __asm__ volatile("msr fpcr, %0" : : "r"(host->control) : "memory");
    __asm__ volatile("msr fpsr, %0" : : "r"(host->status) : "memory");
}
#elif defined(__arm__) && defined(__ARM_FP) && defined(TKD_HAS_EXTENSIONS)
typedef uint32_t float_mode;

static void enter_float_mode(float_mode *host) {
    __asm__ volatile("vmrs %0, fpscr" : "=r"(*host));
    __asm__ volatile("vmsr fpscr, %0" : : "r"(0) : "memory");
}

static void leave_float_mode(const float_mode *host) {
    __asm__ volatile("vmsr fpscr, %0" : : "r"(*host) : "memory");
}
#else
#include <fenv.h>

typedef fenv_t float_mode;

static void enter_float_mode(float_mode *host) {
    fegetenv(host);
    fesetenv(FE_DFL_ENV);
}

static void leave_float_mode(const float_mode *host) { fesetenv(host); }
#endif

void tkd_in_float_mode(void (*function)(void *), void *argument) {
    /* Were the function inlined, the compiler might move its arithmetic across the switches. */
    void (*volatile unseen)(void *) = function;
    float_mode host;
    enter_float_mode(&host);
    unseen(argument);
    leave_float_mode(&host);
}

/* ---- The clock, and the CPUs ---- */

#ifdef _WIN32
/* Declared here, since windows.h would take hundreds of names in a build from one file. */
union _LARGE_INTEGER;
__declspec(dllimport) int __stdcall QueryPerformanceCounter(union _LARGE_INTEGER *ticks);
__declspec(dllimport) int __stdcall QueryPerformanceFrequency(union _LARGE_INTEGER *ticks);
__declspec(dllimport) unsigned long __stdcall GetActiveProcessorCount(unsigned short group);

int64_t tkd_nanoseconds_now(void) {
    int64_t ticks, each_second;
    QueryPerformanceCounter((union _LARGE_INTEGER *)&ticks);
    QueryPerformanceFrequency((union _LARGE_INTEGER *)&each_second);
    return ticks / each_second * 1000000000 + ticks % each_second * 1000000000 / each_second;
}

static long online_cpus(void) { return (long)GetActiveProcessorCount(0xffff /* all groups */); }
#else
#include <fcntl.h>
#include <unistd.h>

int64_t tkd_nanoseconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static long online_cpus(void) { return sysconf(_SC_NPROCESSORS_ONLN); }
#endif

size_t tkd_cpu_count(void) {
    long count = online_cpus();
    return count > 1 ? (size_t)count : 1;
}

/* ---- Randomness ---- */

#ifdef _WIN32
__declspec(dllimport) int __cdecl rand_s(unsigned *value);

bool tkd_system_seed(uint64_t *seed) {
    unsigned low = 0, high = 0;
    bool is_good = !rand_s(&low) && !rand_s(&high);
    *seed = (uint64_t)high << 32 | low;
    return is_good;
}
#else
#ifdef __APPLE__
#include <sys/random.h>
#endif

bool tkd_system_seed(uint64_t *seed) { return getentropy(seed, sizeof *seed) == 0; }
#endif

/* ---- A container's CPU limit. OpenMP counts the host's CPUs, and a team of that size would use up
 * the quota by spinning. ---- */

#ifdef __linux__
#define LONGEST_PATH 1024

/* Reads up to two numbers. A word such as "max", or a missing file, gives 0. */
static void read_numbers(const char *folder, const char *name, long long numbers[2]) {
    char path[LONGEST_PATH + 32], text[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file && !fgets(text, sizeof text, file))
        text[0] = '\0';
    if (file)
        fclose(file);
    char *rest;
    numbers[0] = strtoll(text, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static size_t cpus_of(long long quota, long long period) {
    return quota > 0 && period > 0 ? (size_t)((quota - 1) / period + 1) : SIZE_MAX;
}

static size_t quota_v1(const char *folder) {
    long long quota[2], period[2];
    read_numbers(folder, "cpu.cfs_quota_us", quota);
    read_numbers(folder, "cpu.cfs_period_us", period);
    return cpus_of(quota[0], period[0]);
}

static size_t quota_v2(const char *folder) {
    long long quota_and_period[2];
    read_numbers(folder, "cpu.max", quota_and_period);
    return cpus_of(quota_and_period[0], quota_and_period[1]);
}

/* Any ancestor can hold the limit. So can the mount itself, where a container sees the path that
 * its group has on the host. */
static size_t tightest(size_t cpus, const char *mount, const char *group,
                       size_t (*quota_of)(const char *)) {
    char folder[LONGEST_PATH];
    snprintf(folder, sizeof folder, "%s%s", mount, strcmp(group, "/") == 0 ? "" : group);
    for (char *end = strchr(folder, '\0'); end >= folder + strlen(mount);
         end = strrchr(folder, '/')) {
        *end = '\0';
        size_t quota = quota_of(folder);
        cpus = quota < cpus ? quota : cpus;
    }
    return cpus;
}

static bool lists_cpu(const char *controllers) {
    char list[LONGEST_PATH + 2];
    snprintf(list, sizeof list, ",%s,", controllers);
    return strstr(list, ",cpu,") != NULL;
}

size_t tkd_cpu_quota(void) {
    size_t cpus = SIZE_MAX;
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return cpus;
    /* Each line is number:controllers:group, and version 2's has no controllers. */
    for (char line[LONGEST_PATH]; fgets(line, sizeof line, groups);) {
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group)
            continue;
        *group++ = '\0';
        if (!*controllers)
            cpus = tightest(cpus, "/sys/fs/cgroup", group, quota_v2);
        else if (lists_cpu(controllers))
            cpus = tightest(tightest(cpus, "/sys/fs/cgroup/cpu", group, quota_v1),
                            "/sys/fs/cgroup/cpu,cpuacct", group, quota_v1);
    }
    fclose(groups);
    return cpus;
}
#else
size_t tkd_cpu_quota(void) { return SIZE_MAX; }
#endif

/* ---- Fork ---- */

#ifdef __linux__
/* Linux marks a process that has forked and not called exec: flag 0x40, in the ninth field. */
bool tkd_was_born_by_fork(void) {
    char text[512];
    int file = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    text[length > 0 ? length : 0] = '\0';
    const char *field = strrchr(text, ')');
    for (int number = 2; field && number < 9; number++)
        field = strchr(field + 1, ' ');
    return field && (strtoul(field, NULL, 10) & 0x40);
}
#else
bool tkd_was_born_by_fork(void) { return false; }
#endif
