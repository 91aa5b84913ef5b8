// The .npz files that come into a folder, each once, in memory that does not grow with their number.
#pragma once

#include <sys/stat.h>

#include "core/base/dictionary.h"

typedef struct {
    const char *name;
    uint64_t identity; // a new name leaves it as it is, and new content does not
    int64_t written;   // these two are microseconds on the file system's clock
    int64_t came;
} Arrival;

typedef struct {
    Arrival *items; // oldest first
    int count;
} ArrivalList;

// Set `folder` in a zeroed one. It always needs arrivals_close.
typedef struct {
    const char *folder;
    bool polls; // it lists the folder again and again, since the kernel may not see who writes there
    bool is_watched;
    int events;
    double next_listing;

    // Every file that came before `forgotten` has been given out. Those since are in one of two generations.
    int64_t forgotten, latest, turned;
    struct {
        Pool pool;
        Dictionary identities;
    } given[2];
} Arrivals;

// Lists the files that are there already.
bool arrivals_open(Arrivals *arrivals, Pool *pool, ArrivalList *list);

// Lists those that have come since. Where there are none, it waits for up to `seconds`, or for a signal.
bool arrivals_next(Arrivals *arrivals, Pool *pool, double seconds, ArrivalList *list);

// Fills in the rest from `name`. False, with no error, where that is no longer a file.
bool arrival_describe(const char *folder, Arrival *arrival);

void arrivals_close(Arrivals *arrivals);
