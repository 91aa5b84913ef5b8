// Opens an array in a .npy file, or in an .npz archive as numpy.savez and numpy.savez_compressed write it.
#pragma once

#include "core/data/codec.h"
#include "datasets/arrays/npy_file.h"

typedef struct {
    const char *path;
    const char *member; // in an archive; NULL for its only array
    bool is_transient;  // see StoredArray
} ArrayPlace;

bool is_npz(const char *path);

// False, with the error set, for a file that is still being written or is no archive.
bool npz_is_whole(const char *path);

// The names of an archive's arrays.
bool npz_list(Pool *pool, const char *path, Names *members);
bool npz_has(const Names *members, const char *name);

// Ends the current error with what the archive holds.
bool npz_append_members(const Names *members);

// The array's file then goes by a name that says which array it is. It may be open even after a failure.
bool array_open(Pool *pool, ArrayPlace place, StoredArray *array, NpyShape *shape);
