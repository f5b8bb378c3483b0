/* A container's CPU limit. OpenMP counts the host's CPUs, and a team of that size would use up the
 * quota by spinning. Where these files are missing, as off Linux, there is no limit. */
#include "quota.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
        size_t own = quota_of(folder);
        cpus = own < cpus ? own : cpus;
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
