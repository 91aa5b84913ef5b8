#include "cmd/compare/folders.h"

#include <string.h>

#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/base/text.h"
#include "core/report/run_files.h"

static bool is_numbered(const char *name, const char *prefix) {
    const char *number = starts_with(name, prefix) ? name + strlen(prefix) : "";
    return *number && !number[strspn(number, "0123456789")];
}

static bool is_member(const char *name) {
    return is_numbered(name, "trial-") || is_numbered(name, "fold-");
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
    const int before = *found;
    Names members;
    if (!folder_list(pool, path, is_member, strverscmp, &members))
        return false;
    for (int i = 0; i < members.count; i++)
        if (path_is_folder(members.names[i]) && !add_folder(pool, places, members.names[i], path, found))
            return false;
    if (*found > before || !folder_has(path, RUN_CONFIG))
        return true;
    ++*found;
    return add_run(pool, places, path, parent);
}

// `trainer compare runs/*` also names the folders of other commands.
bool run_places_add(Pool *pool, RunPlaces *places, const char *path) {
    int found = 0;
    if (path_exists(path) && !path_is_folder(path))
        return refuse("%s is a file; compare takes the folders of runs", path);
    const char *folder = path_without_last_slashes(pool, path);
    if (!folder || !add_folder(pool, places, folder, NULL, &found))
        return false;
    if (!found && !folder_has(folder, "sweep.json") && !folder_has(folder, "lr-find.html") &&
        !folder_has(folder, "compare.html"))
        return refuse("%s holds no run: it has no config.yaml, and no trials or folds that have one", folder);
    if (!found)
        note("%s holds no run, so it is left out", folder);
    return true;
}
