#include "datasets/photos/folder.h"

#include <errno.h>
#include <fts.h>
#include <string.h>

#include "core/base/notice.h"
#include "core/base/path.h"
#include "datasets/cache.h"
#include "datasets/photos/decode.h"

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

// Archives from a Mac, and some network drives, keep files with the photos' own names in these.
static bool is_hidden(const char *name) {
    return name[0] == '.' || strcmp(name, "__MACOSX") == 0 || strcmp(name, "@eaDir") == 0;
}

// What might have been a class should not go missing without a word.
static void note_empty_class(FTSENT *entry, const FoundPhotos *found) {
    if (entry->fts_info == FTS_D)
        entry->fts_number = found->count;
    if (entry->fts_info == FTS_DP && entry->fts_number == found->count)
        note("passing over %s: no name there ends like .jpg or .png", entry->fts_path);
    if (entry->fts_info == FTS_SLNONE && !photo_has_name(entry->fts_name))
        note("passing over %s, a link that leads nowhere", entry->fts_path);
}

// A link that leads nowhere is kept, so that decoding names it.
static bool visit(Pool *pool, FTS *walk, FTSENT *entry, FoundPhotos *found) {
    if (entry->fts_level > 0 && is_hidden(entry->fts_name))
        return fts_set(walk, entry, FTS_SKIP) == 0;
    if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR)
        return refuse("cannot read the folder %s: %s", entry->fts_path, strerror(entry->fts_errno));
    if (entry->fts_level == 1)
        note_empty_class(entry, found);
    bool is_file = entry->fts_info == FTS_F;
    if ((!is_file && entry->fts_info != FTS_SLNONE && entry->fts_info != FTS_NS) ||
        !photo_has_name(entry->fts_name))
        return true;
    FoundPhoto file = {pool_format(pool, "%s", entry->fts_path), is_file ? cache_state(entry->fts_statp) : 0};
    return file.path && POOL_APPEND(pool, found->files, found->count, file);
}

bool photos_find(Pool *pool, const char *folder, FoundPhotos *found) {
    if (!path_is_folder(folder))
        return refuse(path_exists(folder) ? "%s is a file, where a folder of photos is needed"
                                          : "there is no folder %s",
                      folder);
    FTS *walk = fts_open((char *[]){(char *)folder, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    int before = found->count;
    bool ok = walk || fail("cannot read the folder %s: %s", folder, strerror(errno));
    for (FTSENT *entry = NULL; ok && (entry = fts_read(walk));)
        ok = visit(pool, walk, entry, found);
    ok = ok && (!errno || fail("cannot read the folder %s: %s", folder, strerror(errno)));
    if (walk)
        fts_close(walk);
    return ok && (found->count > before ||
                  refuse("there are no photos in %s: no name there ends like .jpg or .png", folder));
}

const char *photo_inner_path(const char *folder, const FoundPhoto *file) {
    const char *inner = file->path + strlen(folder);
    return inner + strspn(inner, "/");
}
