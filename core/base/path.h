// Paths and folders. Returned strings belong to the pool.
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "core/base/pool.h"

// `path` made absolute against `folder` (NULL: the working directory). A leading ~/ is the home folder.
char *path_resolve(Pool *pool, const char *folder, const char *path);
char *path_folder(Pool *pool, const char *path);
char *path_stem(Pool *pool, const char *path);
const char *path_name(const char *path);

// The first of `places`, which are relative to the program's folder and end with NULL, that exists.
// It is written to `found`. NULL, with no error, where none does.
const char *path_near_program(const char *const *places, char found[PATH_MAX]);

static inline bool is_same_file(const struct stat *first, const struct stat *second) {
    return first->st_dev == second->st_dev && first->st_ino == second->st_ino;
}

bool path_exists(const char *path);
bool path_is_folder(const char *path);
// Whether both exist, and lead to one file or folder.
bool path_is_same(const char *first, const char *second);

// Creates the folder and any missing parents. A failure also sets errno.
bool folder_create(const char *path);

#define FOLDER_LOCK ".lock" // a file, because NFS cannot lock a folder

// Takes the folder's lock, which lasts until `*descriptor` is closed or the process ends. Unless told
// to wait, it refuses a folder that another process holds.
bool folder_lock(const char *path, bool wait, int *descriptor);

// The same for a file in a folder, which is made if need be. Given `waiting_for`, it notes that and waits.
bool file_lock(const char *path, const char *waiting_for, int *descriptor);
