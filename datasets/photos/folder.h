// Finds the photos under a folder, at any depth. Hidden files and folders are passed over.
#pragma once

#include "core/base/pool.h"

typedef struct {
    const char *path;
    uint64_t state;   // changes with any edit, of its mask too
    const char *mask; // NULL unless it has been paired with one
} FoundPhoto;

typedef struct {
    FoundPhoto *files; // sorted by path
    int count;
} FoundPhotos;

// Adds to `found`, which may be empty.
bool photos_find(Pool *pool, const char *folder, FoundPhotos *found);

// The same for files of any kind, in a folder that need not have one.
bool files_find(Pool *pool, const char *folder, bool (*is_wanted)(const char *name), FoundPhotos *found);

// The path of a file that was found in `folder`, from there on.
const char *photo_inner_path(const char *folder, const FoundPhoto *file);
