// One file of the cache: its data, the original's path, a description in JSON, and a trailer of checksums.
#pragma once

#include <jansson.h>

#include "core/base/file.h"
#include "core/base/hash.h"
#include "datasets/cache/problems.h"

// A zeroed Prepared is closed.
typedef struct {
    InputFile file; // it goes by the original's path, and ends with the data
    json_t *description;
    const json_t *details;
    const char *original;   // need not be UTF-8
    uint64_t digest, state; // of the content, and of the original
} Prepared;

typedef struct {
    Hash content, stored; // of what training sees, and of every byte
    AtomicFile file;
    const Prepared *earlier; // from before the original changed; may be NULL
    Problems problems;       // always collects them
    Notes notes;
    bool went_through; // problems did not stop the preparer, so its work is kept even where they are errors
    json_t *details;   // the preparer's own; may be NULL
} Preparation;

bool preparation_append(Preparation *preparation, const void *data, int64_t bytes);

// The same for what is no part of the content.
bool preparation_append_aside(Preparation *preparation, const void *data, int64_t bytes);

// Writes all that follows the data.
bool preparation_seal(Preparation *preparation, const char *original, const char *description);

// Opens an entry by its own path, whatever its state, and refuses one that is damaged.
bool prepared_open(const char *path, Prepared *prepared);

// The same where `prepared->file` is open already. It needs closing either way.
bool prepared_read(Prepared *prepared);

void prepared_close(Prepared *prepared);
