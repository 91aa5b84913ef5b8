// A temporary file that has no name on disk, so nothing is left behind.
#pragma once

#include <stdio.h>

#include "datasets/cache/cache.h"

// A zeroed Scratch is closed.
typedef struct {
    FILE *stream;
    char path[32]; // by which this process can open it again
} Scratch;

bool scratch_open(Scratch *scratch);

// Fails if anything that was written did not fit.
bool scratch_flush(const Scratch *scratch);

void scratch_close(Scratch *scratch);

bool is_pipe(const char *path);

// Reads all of the pipe into the scratch file. `*hash` gets that of its content.
bool scratch_copy_pipe(Scratch *scratch, const char *path, uint64_t *hash);

// As cache_state_of_file, for a file that may be a pipe. `*readable` is then a copy, which can be read more
// than once, and its state is its content. `copy` needs closing either way.
bool cache_state_of_stream(CacheKey *key, Scratch *copy, const char **readable);
