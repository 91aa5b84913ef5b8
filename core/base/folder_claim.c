#include "core/base/folder_claim.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/base/path.h"

bool folder_claim(FolderClaim *claim, const char *path) {
    *claim = (FolderClaim){0};
    if (stat(path, &claim->folder) != 0)
        return fail("cannot write in %s: %s", path, strerror(errno));
    if (!folder_lock(path, false, &claim->lock))
        return false;
    claim->path = path;
    return true;
}

// Whoever took the folder since has left a lock of their own, since none is ever removed. A lock that is
// only gone, as after a clean-up of old files, is no reason to lose a run. Other errors are left to the
// write.
static bool is_held(const FolderClaim *claim) {
    char name[PATH_MAX + sizeof "/" FOLDER_LOCK];
    struct stat own, found;
    snprintf(name, sizeof name, "%s/" FOLDER_LOCK, claim->path);
    if (stat(name, &found) == 0)
        return fstat(claim->lock, &own) == 0 && is_same_file(&own, &found);
    if (stat(claim->path, &found) == 0)
        return is_same_file(&claim->folder, &found);
    return errno != ENOENT && errno != ENOTDIR;
}

bool folder_claim_check(const FolderClaim *claim) {
    return !claim || !claim->path || is_held(claim) ||
           fail("cannot write in %s/: the folder was moved, removed or taken by another trainer since this "
                "one started in it, so what is there now is left alone",
                claim->path);
}

void folder_release(FolderClaim *claim) {
    if (claim->path)
        close(claim->lock);
    *claim = (FolderClaim){0};
}
