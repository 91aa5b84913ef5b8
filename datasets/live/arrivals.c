#include "datasets/live/arrivals.h"

#include <dirent.h>
#include <errno.h>
#include <linux/magic.h>
#include <math.h>
#include <poll.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/hash.h"
#include "datasets/arrays/array_file.h"

// A listing may show a file this long after it showed one that came later. NFS caches for up to a minute.
enum { DISORDER_MICROSECONDS = 90 * 1000 * 1000 };

static int64_t microseconds(struct timespec time) {
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

bool arrival_describe(const char *folder, Arrival *arrival) {
    char path[PATH_MAX];
    struct stat status;
    snprintf(path, sizeof path, "%s/%s", folder, arrival->name);
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    const int64_t parts[] = {(int64_t)status.st_ino, status.st_size, status.st_mtim.tv_sec,
                             status.st_mtim.tv_nsec};
    arrival->identity = hash_of(parts, sizeof parts);
    arrival->written = microseconds(status.st_mtim);
    arrival->came = microseconds(status.st_ctim);
    return true;
}

static bool was_given(const Arrivals *arrivals, uint64_t identity) {
    return dictionary_find(&arrivals->given[0].identities, (const char *)&identity, sizeof identity) >= 0 ||
           dictionary_find(&arrivals->given[1].identities, (const char *)&identity, sizeof identity) >= 0;
}

// Adds the file unless it is of another kind, or came before `since`.
static bool offer(Arrivals *arrivals, Pool *pool, const char *name, int64_t since, ArrivalList *list) {
    Arrival arrival = {.name = name};
    if (*name == '.' || !is_npz(name) || !arrival_describe(arrivals->folder, &arrival) ||
        arrival.came < since || was_given(arrivals, arrival.identity))
        return true;
    arrivals->latest = max64(arrivals->latest, arrival.came);
    arrival.name = pool_text(pool, name);
    return arrival.name && POOL_APPEND(pool, list->items, list->count, arrival) &&
           dictionary_add(&arrivals->given->pool, &arrivals->given->identities,
                          (const char *)&arrival.identity, sizeof arrival.identity);
}

// However large the folder, listing it takes at most a fiftieth of the time.
static bool list_folder(Arrivals *arrivals, Pool *pool, ArrivalList *list) {
    const double start = clock_seconds(), shortest_pause = 0.2;
    DIR *folder = opendir(arrivals->folder);
    if (!folder)
        return refuse_or_fail(errno, "cannot follow %s: %s", arrivals->folder, strerror(errno));
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(folder));)
        ok = offer(arrivals, pool, entry->d_name, arrivals->forgotten, list);
    closedir(folder);
    arrivals->next_listing = clock_seconds() + fmax(shortest_pause, 50 * (clock_seconds() - start));
    return ok;
}

static int by_age(const void *a, const void *b) {
    const Arrival *x = a, *y = b;
    return x->written != y->written ? (x->written > y->written ? 1 : -1) : strverscmp(x->name, y->name);
}

// Sorts it, and starts a new generation if that is due. The older holds only files that came by `turned`.
static bool finish_list(Arrivals *arrivals, ArrivalList *list) {
    if (list->count)
        qsort(list->items, (size_t)list->count, sizeof *list->items, by_age);
    if (arrivals->latest - arrivals->turned > DISORDER_MICROSECONDS) {
        pool_free(&arrivals->given[1].pool);
        arrivals->given[1] = arrivals->given[0];
        memset(arrivals->given, 0, sizeof *arrivals->given);
        arrivals->forgotten = arrivals->turned + 1;
        arrivals->turned = arrivals->latest;
    }
    return true;
}

static bool is_on_this_machine(const char *folder) {
    enum { ZFS_MAGIC = 0x2fc12fc1 };
    static const uint32_t local[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,       BTRFS_SUPER_MAGIC, TMPFS_MAGIC,
                                     F2FS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, ZFS_MAGIC};
    struct statfs system = {0};
    statfs(folder, &system);
    for (int i = 0; i < COUNT_OF(local); i++)
        if ((uint32_t)system.f_type == local[i])
            return true;
    return false;
}

// The watch comes first, so that no file falls between it and the listing.
bool arrivals_open(Arrivals *arrivals, Pool *pool, ArrivalList *list) {
    const uint32_t kinds = IN_CLOSE_WRITE | IN_MOVED_TO | IN_CREATE | IN_MOVE_SELF | IN_ONLYDIR;
    *list = (ArrivalList){0};
    arrivals->events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    arrivals->is_watched = arrivals->events >= 0;
    arrivals->polls = arrivals->polls || !is_on_this_machine(arrivals->folder) ||
                      inotify_add_watch(arrivals->events, arrivals->folder, kinds) < 0;
    return list_folder(arrivals, pool, list) && finish_list(arrivals, list);
}

// The kernel's queue is bounded, so this ends however fast files come.
static bool read_events(Arrivals *arrivals, Pool *pool, ArrivalList *list) {
    enum { MOST_READS = 64 };
    alignas(struct inotify_event) char block[16 << 10];
    bool lost = false;
    ssize_t bytes = 0;
    for (int reads = 0; reads < MOST_READS && (bytes = read(arrivals->events, block, sizeof block)) > 0;
         reads++)
        for (const char *at = block; at < block + bytes;) {
            const struct inotify_event *event = (const void *)at;
            at += sizeof *event + event->len;
            lost |= (event->mask & IN_Q_OVERFLOW) != 0;
            arrivals->polls |=
                (event->mask & (IN_IGNORED | IN_MOVE_SELF)) != 0; // another folder may take its name
            if (event->len && !offer(arrivals, pool, event->name, 0, list))
                return false;
        }
    return !lost || list_folder(arrivals, pool, list);
}

bool arrivals_next(Arrivals *arrivals, Pool *pool, double seconds, ArrivalList *list) {
    struct pollfd events = {.fd = arrivals->polls ? -1 : arrivals->events, .events = POLLIN};
    *list = (ArrivalList){0};
    poll(&events, 1, (int)(1000 * seconds));
    if (!arrivals->polls)
        return read_events(arrivals, pool, list) && finish_list(arrivals, list);
    return clock_seconds() < arrivals->next_listing || access(arrivals->folder, F_OK) != 0 ||
           (list_folder(arrivals, pool, list) && finish_list(arrivals, list));
}

void arrivals_close(Arrivals *arrivals) {
    if (arrivals->is_watched)
        close(arrivals->events);
    pool_free(&arrivals->given[0].pool);
    pool_free(&arrivals->given[1].pool);
    *arrivals = (Arrivals){0};
}
