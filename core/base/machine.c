#include "core/base/machine.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

// The rest of the first line that starts with `prefix`; empty when there is none.
static void find_line(const char *path, const char *prefix, char *rest, size_t size) {
    char line[PATH_MAX];
    FILE *file = fopen(path, "re");
    rest[0] = '\0';
    while (file && !rest[0] && fgets(line, sizeof line, file))
        if (starts_with(line, prefix))
            snprintf(rest, size, "%.*s", (int)strcspn(line + strlen(prefix), "\n"), line + strlen(prefix));
    if (file)
        fclose(file);
}

// A control file's "AMOUNT" or "AMOUNT PERIOD" as one number; infinite for "max", -1 or no file.
static double read_limit(const char *group, const char *name) {
    char path[2 * PATH_MAX], line[64], *end = NULL;
    snprintf(path, sizeof path, "/sys/fs/cgroup%s/%s", group, name);
    find_line(path, "", line, sizeof line);
    double amount = strtod(line, &end), period = strtod(end, NULL);
    return amount > 0 ? amount / fmax(period, 1) : INFINITY;
}

// The tightest limit on our cgroup (version 2) and on those above it.
static double cgroup_limit(const char *name) {
    char group[PATH_MAX];
    find_line("/proc/self/cgroup", "0::", group, sizeof group);
    double limit = read_limit(group, name);
    for (char *slash = strrchr(group, '/'); slash; slash = strrchr(group, '/')) {
        *slash = '\0';
        limit = fmin(limit, read_limit(group, name));
    }
    return limit;
}

int machine_threads_shared(int sharers) {
    cpu_set_t allowed;
    bool has_mask = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    double threads = has_mask ? CPU_COUNT(&allowed) : (double)sysconf(_SC_NPROCESSORS_ONLN);
    double version1_quota = read_limit("/cpu", "cpu.cfs_quota_us") / read_limit("/cpu", "cpu.cfs_period_us");
    threads = fmin(threads, ceil(fmin(cgroup_limit("cpu.max"), version1_quota)));
    threads = floor(threads / fmax(sharers, 1));
    const char *asked = getenv("OMP_NUM_THREADS");
    if (asked && strtol(asked, NULL, 10) > 0)
        threads = fmin(threads, (double)strtol(asked, NULL, 10));
    return (int)fmax(threads, 1);
}

// The number after `prefix`, or 0.
static double read_amount(const char *folder, const char *name, const char *prefix) {
    char path[2 * PATH_MAX], line[64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    find_line(path, prefix, line, sizeof line);
    return strtod(line, NULL);
}

// What is in use counts against a limit, but the kernel can drop the cache of files.
static double room_in_cgroup(const char *group, const char *limit, const char *anonymous,
                             const char *shared) {
    char folder[PATH_MAX + 32];
    snprintf(folder, sizeof folder, "/sys/fs/cgroup%s", group);
    return read_limit(group, limit) - read_amount(folder, "memory.stat", anonymous) -
           read_amount(folder, "memory.stat", shared);
}

static double room_in_cgroups(void) {
    char group[PATH_MAX];
    double room = room_in_cgroup("/memory", "memory.limit_in_bytes", "total_rss ", "total_shmem ");
    find_line("/proc/self/cgroup", "0::", group, sizeof group);
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        room = fmin(room, room_in_cgroup(group, "memory.max", "anon ", "shmem "));
    }
    return room;
}

static double room_in_limit(int resource, const char *used) {
    struct rlimit limit = {RLIM_INFINITY};
    getrlimit(resource, &limit);
    return (double)limit.rlim_cur - 1024 * read_amount("/proc/self", "status", used);
}

int64_t machine_free_memory(void) {
    double available = 1024 * read_amount("/proc", "meminfo", "MemAvailable:");
    if (available <= 0)
        available = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    double allowed = fmin(room_in_limit(RLIMIT_AS, "VmSize:"), room_in_limit(RLIMIT_DATA, "VmData:"));
    return (int64_t)fmax(0, fmin(available, fmin(allowed, room_in_cgroups())));
}

ShortText machine_processor(void) {
    ShortText name;
    find_line("/proc/cpuinfo", "model name\t: ", name.text, sizeof name.text);
    return name.text[0] ? name : (ShortText){"unnamed processor"};
}
