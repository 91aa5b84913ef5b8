#include "core/base/machine.h"

#include <limits.h>
#include <malloc.h>
#include <math.h>
#include <omp.h>
#include <pthread.h>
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

static ShortText line_in(const char *folder, const char *name, const char *prefix) {
    char path[3 * PATH_MAX];
    ShortText rest;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    find_line(path, prefix, rest.text, sizeof rest.text);
    return rest;
}

// The number after `prefix`, or 0.
static double read_amount(const char *folder, const char *name, const char *prefix) {
    return strtod(line_in(folder, name, prefix).text, NULL);
}

// A control file's "AMOUNT" or "AMOUNT PERIOD" as one number; infinite for "max", -1 or no file.
static double read_limit(const char *folder, const char *name) {
    const ShortText line = line_in(folder, name, "");
    char *end = NULL;
    double amount = strtod(line.text, &end), period = strtod(end, NULL);
    return amount > 0 ? amount / fmax(period, 1) : INFINITY;
}

// By the files of both versions. What is in use counts against a limit, but the kernel can drop the cache of
// files. Past memory.high it throttles a process almost to a halt.
static void narrow_to_group(const char *folder, CgroupRoom *room) {
    static const char *const limits[][3] = {{"memory.max", "anon ", "shmem "},
                                            {"memory.high", "anon ", "shmem "},
                                            {"memory.limit_in_bytes", "total_rss ", "total_shmem "}};
    for (int i = 0; i < COUNT_OF(limits); i++) {
        double limit = read_limit(folder, limits[i][0]);
        if (isfinite(limit))
            room->bytes = fmin(room->bytes, limit - read_amount(folder, "memory.stat", limits[i][1]) -
                                                read_amount(folder, "memory.stat", limits[i][2]));
    }
    double version1 = read_limit(folder, "cpu.cfs_quota_us") / read_limit(folder, "cpu.cfs_period_us");
    room->cpus = fmin(room->cpus, fmin(read_limit(folder, "cpu.max"), version1));
}

// A container may show only the top of `group`'s path, so folders that are missing limit nothing.
static void narrow_to_ancestors(const char *root, const char *controller, const char *group,
                                CgroupRoom *room) {
    char folder[2 * PATH_MAX];
    int top = snprintf(folder, PATH_MAX, "%.1000s/sys/fs/cgroup/%.100s", root, controller);
    snprintf(folder + top, PATH_MAX, "%s", group);
    for (char *end = folder + strlen(folder); end; end = strrchr(folder + top, '/')) {
        *end = '\0';
        narrow_to_group(folder, room);
    }
}

// Each line is "ID:CONTROLLER,...:GROUP", and that of version 2 names no controller.
CgroupRoom machine_cgroup_room(const char *root) {
    CgroupRoom room = {INFINITY, INFINITY};
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "re");
    while (file && fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        while (group && controllers) {
            const char *name = strsep(&controllers, ",");
            if (!*name || strcmp(name, "cpu") == 0 || strcmp(name, "memory") == 0)
                narrow_to_ancestors(root, name, group, &room);
        }
    }
    if (file)
        fclose(file);
    return room;
}

static double room_in_limit(int resource, const char *used) {
    struct rlimit limit = {RLIM_INFINITY};
    getrlimit(resource, &limit);
    return limit.rlim_cur == RLIM_INFINITY
               ? INFINITY
               : (double)limit.rlim_cur - 1024 * read_amount("/proc/self", "status", used);
}

// ulimit counts addresses, even those that are never touched, as most of a thread's stack is not.
static double room_in_ulimits(void) {
    return fmin(room_in_limit(RLIMIT_AS, "VmSize:"), room_in_limit(RLIMIT_DATA, "VmData:"));
}

static double stack_bytes(void) {
    pthread_attr_t attributes;
    size_t bytes = 0;
    pthread_attr_init(&attributes);
    pthread_attr_getstacksize(&attributes, &bytes);
    pthread_attr_destroy(&attributes);
    return (double)bytes;
}

void machine_spare_addresses(void) {
    if (isfinite(room_in_ulimits()))
        mallopt(M_ARENA_MAX, 1);
}

int machine_threads_shared(int sharers) {
    cpu_set_t allowed;
    bool has_mask = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    double threads = has_mask ? CPU_COUNT(&allowed) : (double)sysconf(_SC_NPROCESSORS_ONLN);
    threads = fmin(threads, ceil(machine_cgroup_room("").cpus));
    threads = floor(threads / fmax(sharers, 1));
    threads = fmin(threads, floor(room_in_ulimits() / 4 / stack_bytes()));
    threads = fmin(threads, omp_get_thread_limit());
    const char *asked = getenv("OMP_NUM_THREADS");
    if (asked && strtol(asked, NULL, 10) > 0)
        threads = fmin(threads, (double)strtol(asked, NULL, 10));
    return (int)fmax(threads, 1);
}

int64_t machine_free_memory(void) {
    enum { LATER_THREADS = 2, THREAD_HEAP = 8 << 20 }; // the loaders, and their windows
    double available = 1024 * read_amount("/proc", "meminfo", "MemAvailable:");
    if (available <= 0)
        available = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    double allowed = room_in_ulimits() - LATER_THREADS * (stack_bytes() + THREAD_HEAP);
    return (int64_t)fmax(0, fmin(available, fmin(allowed, machine_cgroup_room("").bytes)));
}

ShortText machine_processor(void) {
    ShortText name;
    find_line("/proc/cpuinfo", "model name\t: ", name.text, sizeof name.text);
    if (name.text[0])
        return name;
    char maker[16], part[16]; // ARM's kernel gives only these numbers
    find_line("/proc/cpuinfo", "CPU implementer\t: ", maker, sizeof maker);
    find_line("/proc/cpuinfo", "CPU part\t: ", part, sizeof part);
    snprintf(name.text, sizeof name.text, "ARM implementer %s part %s", maker, part);
    return part[0] ? name : (ShortText){"unnamed processor"};
}
