// Checked reads, and writes that either land whole or not at all. Errors name the file.
#pragma once

#include <limits.h>

#include "core/base/pool.h"

// A zeroed InputFile is closed. `path` is borrowed.
typedef struct {
    const char *path;
    int descriptor;
    int64_t bytes;
} InputFile;

bool input_open(InputFile *file, const char *path);
// Safe to call from several threads at once.
bool input_read(const InputFile *file, int64_t offset, void *into, int64_t bytes);
void input_close(InputFile *file);

// All of a file or pipe, followed by a NUL. More than `limit` bytes are refused.
char *file_read_all(Pool *pool, const char *path, int64_t limit, int64_t *bytes);

// The same for a file alone, which takes only as much memory as it has bytes.
char *file_read_whole(Pool *pool, const char *path, int64_t limit, int64_t *bytes);

bool file_write(int descriptor, const char *path, int64_t offset, const void *data, int64_t bytes);

// Written as PATH.partial and renamed by the commit. The caller holds the folder's lock, so the fixed
// name is free, and what a killed process left under it is overwritten rather than piling up.
typedef struct {
    const char *path;
    char partial[PATH_MAX];
    int descriptor;
    int64_t bytes;
} AtomicFile;

bool atomic_open(AtomicFile *file, const char *path);
bool atomic_append(AtomicFile *file, const void *data, int64_t bytes);
// Publishes the file if `written` is true and discards it otherwise. True when it was published.
bool atomic_finish(AtomicFile *file, bool written);

bool file_replace(const char *path, const char *text);
