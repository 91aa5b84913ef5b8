#include "datasets/photos/folder.h"

#include <errno.h>
#include <string.h>

#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/base/text.h"
#include "datasets/cache/cache.h"
#include "datasets/photos/photo_file.h"

// The C library's fts is of no use here: when memory runs out, it crashes or silently stops sorting.
typedef struct Level {
    const char *path;
    struct stat status;
    const struct Level *above;
    bool (*is_wanted)(const char *name);
} Level;

// Archives from a Mac, and some network drives, keep files with the photos' own names in these.
static bool is_visible(const char *name) {
    return name[0] != '.' && strcmp(name, "__MACOSX") != 0 && strcmp(name, "@eaDir") != 0;
}

static bool is_in_itself(const Level *folder) {
    for (const Level *outer = folder->above; outer; outer = outer->above)
        if (is_same_file(&outer->status, &folder->status))
            return true;
    return false;
}

static bool could_be_class(const Level *level) {
    return level->is_wanted == photo_has_name && level->above && !level->above->above;
}

static bool walk(Pool *pool, const Level *folder, FoundPhotos *found);

// A link that leads nowhere is kept, so that decoding names it. And what might have been a class should not
// go missing without a word.
static bool visit(Pool *pool, Level own, FoundPhotos *found) {
    const char *path = own.path;
    const bool exists = stat(path, &own.status) == 0, may_be_class = could_be_class(&own);
    if (!exists && error_kind_of(errno) == ERROR_SYSTEM)
        return fail("cannot read %s: %s", path, strerror(errno));
    if (exists && S_ISDIR(own.status.st_mode))
        return is_in_itself(&own) || walk(pool, &own, found);
    if (own.is_wanted(path_name(path)) && (!exists || S_ISREG(own.status.st_mode))) {
        FoundPhoto file = {pool_text(pool, path), exists ? cache_state(&own.status) : 0};
        return file.path && POOL_APPEND(pool, found->files, found->count, file);
    }
    if (!exists && may_be_class && lstat(path, &own.status) == 0)
        note("passing over %s, a link that leads nowhere", path);
    return true;
}

static bool walk(Pool *pool, const Level *folder, FoundPhotos *found) {
    Pool scratch = {0};
    const int before = found->count;
    Names paths;
    bool ok = folder_list(&scratch, folder->path, is_visible, strcmp, &paths);
    for (int i = 0; ok && i < paths.count; i++)
        ok = visit(pool, (Level){paths.names[i], .above = folder, .is_wanted = folder->is_wanted}, found);
    pool_free(&scratch);
    if (ok && found->count == before && could_be_class(folder))
        note("passing over %s: no name there ends like .jpg or .png", folder->path);
    return ok;
}

bool files_find(Pool *pool, const char *folder, bool (*is_wanted)(const char *name), FoundPhotos *found) {
    return visit(pool, (Level){folder, .is_wanted = is_wanted}, found);
}

bool photos_find(Pool *pool, const char *folder, FoundPhotos *found) {
    if (!path_is_folder(folder))
        return refuse(path_exists(folder) ? "%s is a file, where a folder of photos is needed"
                                          : "there is no folder %s",
                      folder);
    int before = found->count;
    return files_find(pool, folder, photo_has_name, found) &&
           (found->count > before ||
            refuse("there are no photos in %s: no name there ends like .jpg or .png", folder));
}

const char *photo_inner_path(const char *folder, const FoundPhoto *file) {
    const char *inner = file->path + strlen(folder);
    return inner + strspn(inner, "/");
}
