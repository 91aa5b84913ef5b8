#include "cmd/compare/folders.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/base/text.h"

static bool is_numbered(const char *name, const char *prefix) {
    const char *number = starts_with(name, prefix) ? name + strlen(prefix) : "";
    return *number && !number[strspn(number, "0123456789")];
}

static int is_member(const struct dirent *entry) {
    return is_numbered(entry->d_name, "trial-") || is_numbered(entry->d_name, "fold-");
}

static bool holds(const char *folder, const char *name) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path && path_exists(path);
}

static bool add_run(Pool *pool, RunPlaces *places, const char *path, const char *parent) {
    const bool is_fold = is_numbered(path_name(path), "fold-");
    for (int i = 0; i < places->count; i++)
        if (path_is_same(places->items[i].path, path))
            return true;
    return POOL_APPEND(pool, places->items, places->count,
                       ((RunPlace){path, is_fold, is_fold ? parent : NULL}));
}

// A folder of folds has a config.yaml too, so what lies in a folder comes first. `*found` counts the runs.
static bool add_folder(Pool *pool, RunPlaces *places, const char *path, const char *parent, int *found) {
    struct dirent **entries = NULL;
    const int count = scandir(path, &entries, is_member, versionsort), before = *found;
    if (count < 0)
        return refuse_or_fail(errno, "cannot read the folder %s: %s", path, strerror(errno));
    bool ok = true;
    for (int i = 0; i < count; i++) {
        const char *member = ok ? pool_format(pool, "%s/%s", path, entries[i]->d_name) : NULL;
        ok = member && (!path_is_folder(member) || add_folder(pool, places, member, path, found));
        free(entries[i]);
    }
    free(entries);
    if (!ok || *found > before || !holds(path, "config.yaml"))
        return ok;
    ++*found;
    return add_run(pool, places, path, parent);
}

// `trainer compare runs/*` also names the folders of other commands.
bool run_places_add(Pool *pool, RunPlaces *places, const char *path) {
    int length = (int)strlen(path), found = 0;
    while (length > 1 && path[length - 1] == '/')
        length--;
    if (path_exists(path) && !path_is_folder(path))
        return refuse("%s is a file; compare takes the folders of runs", path);
    const char *folder = pool_format(pool, "%.*s", length, path);
    if (!folder || !add_folder(pool, places, folder, NULL, &found))
        return false;
    if (!found && !holds(folder, "sweep.json") && !holds(folder, "lr-find.html") &&
        !holds(folder, "compare.html"))
        return refuse("%s holds no run: it has no config.yaml, and no trials or folds that have one", folder);
    if (!found)
        note("%s holds no run, so it is left out", folder);
    return true;
}
