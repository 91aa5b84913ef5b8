// Paths and folders. Returned strings belong to the pool.
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "core/base/pool.h"
#include "core/base/text.h"

// `path` made absolute against `folder` (NULL: the working directory). A leading ~/ is the home folder.
char *path_resolve(Pool *pool, const char *folder, const char *path);
// FOLDER/NAME, with no second slash where `folder` ends in one. NULL for a `folder` of NULL, so that calls
// can be nested.
char *path_join(Pool *pool, const char *folder, const char *name);

char *path_without_last_slashes(Pool *pool, const char *path);
char *path_folder(Pool *pool, const char *path);
char *path_stem(Pool *pool, const char *path);
const char *path_name(const char *path);

// Whether `path` is `top` or lies in it, by their text alone.
bool path_is_under(const char *path, const char *top);

// The first of `places`, which are relative to the program's folder and end with NULL, that exists.
// It is written to `found`. NULL, with no error, where none does.
const char *path_near_program(const char *const *places, char found[PATH_MAX]);

static inline bool is_same_file(const struct stat *first, const struct stat *second) {
    return first->st_dev == second->st_dev && first->st_ino == second->st_ino;
}

static inline bool is_same_time(struct timespec first, struct timespec second) {
    return first.tv_sec == second.tv_sec && first.tv_nsec == second.tv_nsec;
}

static inline bool is_same_size_and_mtime(const struct stat *first, const struct stat *second) {
    return first->st_size == second->st_size && is_same_time(first->st_mtim, second->st_mtim);
}

bool path_exists(const char *path);
bool path_is_folder(const char *path);
// Whether both exist, and lead to one file or folder.
bool path_is_same(const char *first, const char *second);

bool folder_has(const char *folder, const char *name);

// The paths of the entries whose names are wanted, in the order that strcmp or strverscmp gives. A failure
// also sets errno.
bool folder_list(Pool *pool, const char *folder, bool (*is_wanted)(const char *name),
                 int (*order)(const char *, const char *), Names *paths);

// Creates the folder and any missing parents. A failure also sets errno.
bool folder_create(const char *path);

#define FOLDER_LOCK ".lock" // a file, because NFS cannot lock a folder

// Takes the folder's lock, which lasts until `*descriptor` is closed or the process ends. Unless told
// to wait, it refuses a folder that another process holds.
bool folder_lock(const char *path, bool wait, int *descriptor);

// The same for a file in a folder, which is made if need be. Given `waiting_for`, it notes that and waits.
bool file_lock(const char *path, const char *waiting_for, int *descriptor);
