// $TRAINER_DATA: downloads, and prepared copies of what cannot be read in place.
//
// An entry is named by hashes of its original's path, of how it was prepared, and of what an edit would
// change, so one that is found is never stale.
#pragma once

#include <sys/stat.h>

#include "core/data/source.h"
#include "datasets/cache/prepared.h"

// TRAINER_DATA, else $XDG_CACHE_HOME/trainer, else ~/.cache/trainer; with `name` added.
const char *data_folder(Pool *pool, const char *name);

typedef struct {
    const char *kind; // names the preparation and its version
    const char *path; // of the original
    uint64_t options, state;
    bool is_file;            // so its state is checked again after the work
    bool is_transient;       // the original is read only once, so its entry is made in memory
    int64_t bytes;           // roughly those of the entry, which say whether memory can hold it
    const char *paired_path; // a second original, such as masks; may be NULL, or `path`
} CacheKey;

// The one spelling of a path under which it is cached, however it was reached.
const char *cache_original(Pool *pool, const char *path);

// Size, times and inode. It waits out a change so recent that another could follow under the same time.
uint64_t cache_state(const struct stat *status);

// Fills in what the file at `key->path` says.
bool cache_state_of_file(CacheKey *key);

typedef bool Preparer(Preparation *preparation, const void *context);

// Opens the entry, which is made first where there is none. The problems that its preparation found go to
// `problems`, which may be NULL where there can be none. It needs closing either way.
bool cache_open(const CacheKey *key, Preparer *prepare, const void *context, Problems *problems,
                Prepared *prepared);

// Whether a file's name is that of an entry, finished or not.
bool cache_is_entry(const char *name);

// Whether there is an entry of that name. It may yet prove damaged.
bool cache_has(const CacheKey *key);

// Replaces the open `file` with its prepared copy. The key needs no path or state.
bool cache_replace(InputFile *file, CacheKey key, Preparer *prepare, const void *context);

typedef bool Computation(const void *context, void *result);

// A result that takes a pass over a split, and depends only on that and on `options`. For a large prepared
// source it is kept, so that a second run starts at once.
bool cache_recall(const Split *split, const char *kind, uint64_t options, Computation *compute,
                  const void *context, void *result, int64_t bytes);

// Takes the lock of the entries whose names start like this one, which lasts until `*descriptor` is closed.
// Without `wait` it refuses one that is held.
bool cache_lock(const char *folder, const char *name, bool wait, int *descriptor);
