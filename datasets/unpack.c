#include "datasets/unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/base/text.h"

enum { BLOCK_BYTES = 1 << 16, OPEN_FOLDERS = 16 };

typedef struct {
    InputFile file;
    struct archive *tar;
    const char *staging;
} Unpacking;

// No chain of links that only lead downwards can leave the folder.
static bool leads_down(const char *path) {
    return path && *path && *path != '/' && strcmp(path, "..") != 0 && !starts_with(path, "../") &&
           !ends_with(path, "/..") && !strstr(path, "/../");
}

static bool damaged(const Unpacking *unpacking) {
    return refuse("%s is damaged, or not a tar file; delete it and get it again", unpacking->file.path);
}

static bool write_file(const Unpacking *unpacking, const char *path) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return fail("cannot write %s: %s", path, strerror(errno));
    char block[BLOCK_BYTES];
    bool ok = true;
    for (int64_t done = 0, got = 0; ok && (got = archive_read_data(unpacking->tar, block, sizeof block));
         done += got)
        ok = got > 0 ? file_write(descriptor, path, done, block, got) : damaged(unpacking);
    return (close(descriptor) == 0 || fail("cannot write %s: %s", path, strerror(errno))) && ok;
}

static bool write_entry(Pool *pool, const Unpacking *unpacking, struct archive_entry *entry) {
    const char *name = archive_entry_pathname(entry), *hard = archive_entry_hardlink(entry),
               *soft = archive_entry_symlink(entry);
    if (!leads_down(name) || (hard && !leads_down(hard)) || (soft && !leads_down(soft)))
        return refuse("%s is refused: '%.200s' in it could lead out of the folder", unpacking->file.path,
                      name ? name : "");
    const char *path = pool_format(pool, "%s/%s", unpacking->staging, name);
    const char *parent = path ? path_folder(pool, path) : NULL;
    const char *original = pool_format(pool, "%s/%s", unpacking->staging, hard ? hard : "");
    if (!parent || !original || !folder_create(parent))
        return false;
    if (hard || soft)
        return (hard ? link(original, path) : symlink(soft, path)) == 0 ||
               fail("cannot write %s: %s", path, strerror(errno));
    if (archive_entry_filetype(entry) == AE_IFDIR)
        return folder_create(path);
    return archive_entry_filetype(entry) == AE_IFREG
               ? write_file(unpacking, path)
               : refuse("%s is refused: '%.200s' in it is a device or a pipe", unpacking->file.path, name);
}

static bool write_entries(const Unpacking *unpacking) {
    const InputFile *file = &unpacking->file;
    struct archive *tar = unpacking->tar;
    struct archive_entry *entry = NULL;
    archive_read_support_filter_gzip(tar);
    archive_read_support_format_tar(tar);
    int status = archive_read_open_fd(tar, file->descriptor, BLOCK_BYTES);
    bool ok = true;
    while (ok && status >= ARCHIVE_WARN && (status = archive_read_next_header(tar, &entry)) != ARCHIVE_EOF &&
           (status == ARCHIVE_OK || status == ARCHIVE_WARN)) {
        Pool pool = {0};
        ok = write_entry(&pool, unpacking, entry);
        pool_free(&pool);
        notice_transfer(path_name(file->path), min64(archive_filter_bytes(tar, -1), file->bytes - 1),
                        file->bytes);
    }
    notice_transfer(path_name(file->path), file->bytes, file->bytes);
    return ok && (status == ARCHIVE_EOF || damaged(unpacking));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_tree(const char *path) {
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

// One sync of the file system is far quicker than one for each of thousands of files.
static bool publish(const char *made, const char *path) {
    int descriptor = open(made, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = (descriptor >= 0 && syncfs(descriptor) == 0 && rename(made, path) == 0) ||
              fail("cannot write %s: %s", path, strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return ok;
}

bool unpack(const char *archive, const char *folder, const char *top) {
    Pool pool = {0};
    const char *path = pool_format(&pool, "%s/%s", folder, top);
    const char *made = pool_format(&pool, "%s/%s.partial/%s", folder, top, top);
    Unpacking unpacking = {.tar = archive_read_new(), .staging = made ? path_folder(&pool, made) : NULL};
    bool ok = path && unpacking.staging && (unpacking.tar || fail("out of memory"));
    if (ok) {
        remove_tree(unpacking.staging); // what a killed process left
        ok = input_open(&unpacking.file, archive) && write_entries(&unpacking) &&
             (path_is_folder(made) || refuse("%s does not hold the folder %s", archive, top)) &&
             publish(made, path);
        remove_tree(unpacking.staging);
    }
    archive_read_free(unpacking.tar);
    input_close(&unpacking.file);
    pool_free(&pool);
    return ok;
}
