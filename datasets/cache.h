// $TRAINER_DATA: downloads, and prepared copies of what cannot be read in place.
//
// An entry is named by hashes of its original's path, of how it was prepared, and of what an edit would
// change, so one that is found is never stale. It ends with a description in JSON, and that one's length.
#pragma once

#include <jansson.h>
#include <sys/stat.h>

#include "core/base/file.h"
#include "core/base/hash.h"
#include "core/train/dataset.h"
#include "datasets/problems.h"

// TRAINER_DATA, else $XDG_CACHE_HOME/trainer, else ~/.cache/trainer; with `name` added.
const char *data_folder(Pool *pool, const char *name);

typedef struct {
    const char *kind; // names the preparation and its version
    const char *path; // of the original
    uint64_t options, state;
    bool is_file; // so its state is checked again after the work
} CacheKey;

// Size, times and inode. It waits out a change so recent that another could follow under the same time.
uint64_t cache_state(const struct stat *status);
bool cache_state_of_file(CacheKey *key);

// A zeroed Prepared is closed.
typedef struct {
    InputFile file; // it goes by the original's path, and ends before the description
    json_t *description;
    const json_t *details;
    uint64_t digest, state; // of the content, and of the original
} Prepared;

typedef struct {
    Hash content;
    AtomicFile file;
    const Prepared *earlier; // from before the original changed; may be NULL
    Problems problems;       // always collects them
    json_t *details;         // the preparer's own; may be NULL
} Preparation;

bool preparation_append(Preparation *preparation, const void *data, int64_t bytes);

typedef bool Preparer(Preparation *preparation, const void *context);

// Opens the entry, which is made first where there is none. The problems that its preparation found go to
// `problems`, which may be NULL where there can be none. It needs closing either way.
bool cache_open(const CacheKey *key, Preparer *prepare, const void *context, Problems *problems,
                Prepared *prepared);
void prepared_close(Prepared *prepared);

// Opens an entry by its own path, whatever its state.
bool prepared_open(const char *path, Prepared *prepared);

// Replaces the open `file` with its prepared copy.
bool cache_replace(InputFile *file, const char *kind, Preparer *prepare, const void *context);

typedef bool Computation(const void *context, void *result);

// A result that takes a pass over a split, and depends only on that and on `options`. For a large prepared
// source it is kept, so that a second run starts at once.
bool cache_recall(const Split *split, const char *kind, uint64_t options, Computation *compute,
                  const void *context, void *result, int64_t bytes);

// Takes the lock of the entries whose names start like this one, which lasts until `*descriptor` is closed.
// Without `wait` it refuses one that is held.
bool cache_lock(const char *folder, const char *name, bool wait, int *descriptor);
