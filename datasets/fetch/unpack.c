#include "datasets/fetch/unpack.h"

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
#include "datasets/cache/gunzip.h"

enum { BLOCK_BYTES = 1 << 16, OPEN_FOLDERS = 16 };

typedef struct {
    InputFile file;
    gzFile stream; // zlib checks gzip's checksum, which libarchive passes over
    struct archive *tar;
    const char *staging;
    char *block;     // of the stream
    bool unreadable; // the stream, with the error set
} Unpacking;

// No chain of links that only lead downwards can leave the folder.
static bool leads_down(const char *path) {
    return path && *path && *path != '/' && strcmp(path, "..") != 0 && !starts_with(path, "../") &&
           !ends_with(path, "/..") && !strstr(path, "/../");
}

static la_ssize_t read_block(struct archive *tar, void *context, const void **block) {
    Unpacking *unpacking = context;
    int64_t bytes = 0;
    (void)tar;
    *block = unpacking->block;
    unpacking->unreadable |=
        !gzip_read(unpacking->stream, unpacking->file.path, unpacking->block, BLOCK_BYTES, &bytes);
    return unpacking->unreadable ? -1 : bytes;
}

static bool damaged(const Unpacking *unpacking) {
    if (unpacking->unreadable && error_last()->kind == ERROR_SYSTEM)
        return false;
    if (archive_errno(unpacking->tar) == ENOMEM)
        return fail("out of memory while reading %s", unpacking->file.path);
    return refuse("%s is damaged, or not a tar file; delete it and get it again", unpacking->file.path);
}

// The staging folder starts empty, so a name that is taken, missing or unfit is the archive's own doing.
static bool cannot_make(const Unpacking *unpacking, const char *path, int reason) {
    static const int of_the_archive[] = {EEXIST, ENOENT, EISDIR, ENOTDIR, ELOOP, ENAMETOOLONG};
    for (int i = 0; i < COUNT_OF(of_the_archive); i++)
        if (reason == of_the_archive[i])
            return refuse("%s is refused: '%.200s' in it cannot be made: %s", unpacking->file.path,
                          path + strlen(unpacking->staging) + 1, strerror(reason));
    return fail("cannot write %s: %s", path, strerror(reason));
}

static bool write_file(const Unpacking *unpacking, const char *path) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return cannot_make(unpacking, path, errno);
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
    if (!parent || !original)
        return false;
    if (!folder_create(parent))
        return cannot_make(unpacking, path, errno);
    if (hard && path_is_folder(original))
        return cannot_make(unpacking, path, EISDIR);
    if (hard || soft)
        return (hard ? link(original, path) : symlink(soft, path)) == 0 ||
               cannot_make(unpacking, path, errno);
    if (archive_entry_filetype(entry) == AE_IFDIR)
        return folder_create(path) || cannot_make(unpacking, path, errno);
    return archive_entry_filetype(entry) == AE_IFREG
               ? write_file(unpacking, path)
               : refuse("%s is refused: '%.200s' in it is a device or a pipe", unpacking->file.path, name);
}

// The checksum comes last, after the padding that ends a tar file.
static bool read_to_end(Unpacking *unpacking) {
    la_ssize_t bytes = 1;
    while (bytes > 0)
        bytes = read_block(unpacking->tar, unpacking, &(const void *){NULL});
    return bytes == 0;
}

static bool write_entries(Unpacking *unpacking) {
    const InputFile *file = &unpacking->file;
    struct archive *tar = unpacking->tar;
    struct archive_entry *entry = NULL;
    archive_read_support_format_tar(tar);
    int status = archive_read_open(tar, unpacking, NULL, read_block, NULL);
    bool ok = true;
    while (ok && status >= ARCHIVE_WARN && (status = archive_read_next_header(tar, &entry)) != ARCHIVE_EOF &&
           (status == ARCHIVE_OK || status == ARCHIVE_WARN)) {
        Pool pool = {0};
        ok = write_entry(&pool, unpacking, entry);
        pool_free(&pool);
        notice_transfer(path_name(file->path), min64(gzoffset(unpacking->stream), file->bytes - 1),
                        file->bytes);
    }
    notice_transfer(path_name(file->path), file->bytes, file->bytes);
    return ok && ((status == ARCHIVE_EOF && read_to_end(unpacking)) || damaged(unpacking));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static bool remove_tree(const char *path) {
    return rmdir(path) == 0 || errno == ENOENT ||
           nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0 ||
           fail("cannot remove %s: %s", path, strerror(errno));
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

static bool open_archive(Unpacking *unpacking, const char *path) {
    if (!input_open(&unpacking->file, path))
        return false;
    unpacking->stream = gzopen(path, "rbe");
    if (!unpacking->stream)
        return fail("cannot open %s: %s", path, strerror(errno));
    gzbuffer(unpacking->stream, BLOCK_BYTES);
    return true;
}

// A link, once it is moved out of the staging folder, would lead to what lies beside that.
static bool is_real_folder(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool unpack(const char *archive, const char *folder, const char *top) {
    Pool pool = {0};
    const char *path = pool_format(&pool, "%s/%s", folder, top);
    const char *made = pool_format(&pool, "%s/%s.partial/%s", folder, top, top);
    Unpacking unpacking = {.tar = archive_read_new(),
                           .staging = made ? path_folder(&pool, made) : NULL,
                           .block = POOL_NEW(&pool, char, BLOCK_BYTES)};
    bool ok = path && unpacking.staging && unpacking.block && (unpacking.tar || fail("out of memory"));
    ok = ok && remove_tree(unpacking.staging); // what a killed process left
    if (ok) {
        ok = open_archive(&unpacking, archive) && write_entries(&unpacking) &&
             (is_real_folder(made) || refuse("%s does not hold the folder %s", archive, top)) &&
             publish(made, path);
        Error outcome = *error_last();
        remove_tree(unpacking.staging);
        *error_last() = outcome;
    }
    archive_read_free(unpacking.tar);
    if (unpacking.stream)
        gzclose(unpacking.stream);
    input_close(&unpacking.file);
    pool_free(&pool);
    return ok;
}
