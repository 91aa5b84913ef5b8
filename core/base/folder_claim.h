// A locked folder that is written to for a long time. Its path may come to name another one meanwhile, as
// when a suspended run's folder is removed and a new run takes the name.
#pragma once

#include <sys/stat.h>

#include "core/base/error.h"

// A zeroed one claims nothing. `path` is borrowed.
typedef struct {
    const char *path;
    int lock;
    struct stat folder;
} FolderClaim;

// Refuses a folder that another process holds.
bool folder_claim(FolderClaim *claim, const char *path);

// Fails once the path no longer leads to the folder that was claimed. `claim` may be NULL.
bool folder_claim_check(const FolderClaim *claim);

void folder_release(FolderClaim *claim);
