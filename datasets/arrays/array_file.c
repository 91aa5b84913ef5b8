#include "datasets/arrays/array_file.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/base/text.h"
#include "datasets/cache/cache.h"

enum { BLOCK_BYTES = 64 << 10, MOST_MEMBERS = 1000 };

static const char ending[] = ".npy";

bool is_npz(const char *path) {
    return fnmatch("*.npz", path, FNM_CASEFOLD) == 0;
}

// It always needs archive_read_free.
typedef struct {
    const InputFile *file;
    struct archive *zip;
    struct archive_entry *entry; // NULL after the last
} Archive;

static bool damaged(const Archive *archive) {
    return !archive->zip || archive_errno(archive->zip) == ENOMEM
               ? fail("out of memory while reading %s", archive->file->path)
               : refuse("%s is cut short, damaged, or not an archive as numpy.savez writes",
                        archive->file->path);
}

static bool next_array(Archive *archive) {
    for (;;) {
        const int status = archive_read_next_header(archive->zip, &archive->entry);
        if (status == ARCHIVE_EOF)
            archive->entry = NULL;
        if (status == ARCHIVE_EOF || status < ARCHIVE_WARN)
            return status == ARCHIVE_EOF || damaged(archive);
        const char *name = archive_entry_pathname(archive->entry);
        if (name && ends_with(name, ending))
            return true;
    }
}

// The list of members is at the end of the file, so one that is still being written is refused.
static bool open_archive(Archive *archive, const InputFile *file) {
    *archive = (Archive){.file = file, .zip = archive_read_new()};
    return (archive->zip && archive_read_support_format_zip_seekable(archive->zip) == ARCHIVE_OK &&
            archive_read_open_fd(archive->zip, file->descriptor, BLOCK_BYTES) == ARCHIVE_OK)
               ? next_array(archive)
               : damaged(archive);
}

static const char *member_name(Pool *pool, const Archive *archive) {
    const char *name = archive_entry_pathname(archive->entry);
    return pool_format(pool, "%.*s", (int)(strlen(name) - strlen(ending)), name);
}

bool npz_list(Pool *pool, const char *path, Names *members) {
    InputFile file = {0};
    Archive archive = {0};
    *members = (Names){0};
    bool ok = input_open(&file, path) && open_archive(&archive, &file);
    while (ok && archive.entry) {
        const char *name = member_name(pool, &archive);
        ok = name &&
             (members->count < MOST_MEMBERS || refuse("%s is past the limit of 1,000 arrays", path)) &&
             POOL_APPEND(pool, members->names, members->count, name) && next_array(&archive);
    }
    archive_read_free(archive.zip);
    input_close(&file);
    return ok && (members->count || refuse("%s holds no arrays", path));
}

bool npz_is_whole(const char *path) {
    InputFile file = {0};
    Archive archive = {0};
    const bool is = input_open(&file, path) && open_archive(&archive, &file);
    archive_read_free(archive.zip);
    input_close(&file);
    return is;
}

bool npz_has(const Names *members, const char *name) {
    for (int i = 0; i < members->count; i++)
        if (strcmp(members->names[i], name) == 0)
            return true;
    return false;
}

bool npz_append_members(const Names *members) {
    Suggestion all = {.given = ""};
    for (int i = 0; i < members->count; i++)
        suggestion_offer(&all, members->names[i]);
    error_append("; its arrays are %s", all.all);
    return false;
}

static bool unpack_member(Preparation *out, const void *context) {
    const Archive *archive = context;
    const int64_t bytes = archive_entry_size(archive->entry);
    char block[BLOCK_BYTES];
    bool ok = true;
    for (int64_t got = 1; ok && got > 0;) {
        got = archive_read_data(archive->zip, block, sizeof block);
        ok = (got >= 0 && out->file.bytes + got <= bytes) ? preparation_append(out, block, got)
                                                          : damaged(archive);
        notice_transfer(path_name(archive->file->path), ok && got ? min64(out->file.bytes, bytes - 1) : bytes,
                        bytes);
    }
    return ok;
}

// Deflate, which NumPy uses, reaches 1,032 to 1. Other methods could fill the disk from a few kilobytes.
static bool check_unpacked_size(const Archive *archive) {
    enum { MOST_GROWTH = 1100 };
    const int64_t bytes = archive_entry_size(archive->entry);
    if (bytes < 0)
        return damaged(archive);
    return bytes / MOST_GROWTH <= archive->file->bytes ||
           refuse(
               "%s would unpack to %s, past the limit of 1,100 times its size; save it with numpy.savez or "
               "numpy.savez_compressed",
               archive->file->path, format_bytes(bytes).text);
}

// An array that is not compressed is read where it lies.
static bool locate_member(const Archive *archive, uint64_t member, StoredArray *array) {
    if (!strstr(archive_format_name(archive->zip), "uncompressed"))
        return cache_replace(
            &array->file,
            (CacheKey){.kind = "member 1", .options = member, .is_transient = array->is_transient},
            unpack_member, archive);
    array->offset = archive_filter_bytes(archive->zip, 0);
    array->file.bytes = min64(array->file.bytes, array->offset + archive_entry_size(archive->entry));
    return true;
}

static bool choose_member(Pool *pool, ArrayPlace *place) {
    Names members;
    if (!npz_list(pool, place->path, &members))
        return false;
    if (!place->member && members.count == 1)
        place->member = members.names[0];
    if (place->member && npz_has(&members, place->member))
        return true;
    if (place->member)
        refuse("%s has no array '%.100s'", place->path, place->member);
    else
        refuse("%s has several arrays, and nothing says which to take", place->path);
    npz_append_members(&members);
    return false;
}

static bool open_member(Pool *pool, ArrayPlace place, StoredArray *array, NpyShape *shape) {
    if (!choose_member(pool, &place))
        return false;
    const char *file_name = pool_format(pool, "%s%s", place.member, ending),
               *name = pool_format(pool, "'%s' in %s", place.member, place.path);
    const uint64_t member = hash_of(place.member, strlen(place.member));
    Archive archive = {0};
    bool ok = file_name && name && open_archive(&archive, &array->file);
    while (ok && archive.entry && strcmp(archive_entry_pathname(archive.entry), file_name) != 0)
        ok = next_array(&archive);
    ok = ok && (archive.entry ? check_unpacked_size(&archive) && locate_member(&archive, member, array)
                              : damaged(&archive));
    archive_read_free(archive.zip);
    if (!ok || !npy_read(array, name, member, shape))
        return false;
    array->file.path = name;
    return true;
}

bool array_open(Pool *pool, ArrayPlace place, StoredArray *array, NpyShape *shape) {
    *array = (StoredArray){.is_transient = place.is_transient};
    return input_open(&array->file, place.path) &&
           (is_npz(place.path) ? open_member(pool, place, array, shape)
                               : npy_read(array, place.path, 0, shape));
}
