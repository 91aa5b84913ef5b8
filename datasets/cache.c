#include "datasets/cache.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "core/base/hash.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/base/text.h"

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *data_folder(Pool *pool, const char *name) {
    const char *path = NULL;
    if (variable("TRAINER_DATA"))
        path = pool_format(pool, "%s/%s", variable("TRAINER_DATA"), name);
    else if (variable("XDG_CACHE_HOME"))
        path = pool_format(pool, "%s/trainer/%s", variable("XDG_CACHE_HOME"), name);
    else if (variable("HOME"))
        path = pool_format(pool, "%s/.cache/trainer/%s", variable("HOME"), name);
    else
        refuse("there is no home folder to keep data in; set TRAINER_DATA");
    return path ? path_resolve(pool, NULL, path) : NULL;
}

// ORIGINAL-STATE: a hash of the path and kind, then one of what would change with an edit.
static const char *entry_name(Pool *pool, const InputFile *file, const char *kind) {
    struct stat status;
    if (fstat(file->descriptor, &status) != 0) {
        fail("cannot read %s: %s", file->path, strerror(errno));
        return NULL;
    }
    int64_t state[] = {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
                       status.st_ctim.tv_nsec};
    const char *original = pool_format(pool, "%s %s", kind, file->path);
    return original ? pool_format(pool, "%016" PRIx64 "-%016" PRIx64, hash_of(original, strlen(original)),
                                  hash_of(state, sizeof state))
                    : NULL;
}

static void remove_stale_entries(const char *folder, const char *name) {
    DIR *listing = opendir(folder);
    for (const struct dirent *entry = listing ? readdir(listing) : NULL; entry; entry = readdir(listing))
        if (strncmp(entry->d_name, name, strcspn(name, "-") + 1) == 0)
            unlinkat(dirfd(listing), entry->d_name, 0);
    if (listing)
        closedir(listing);
}

static bool make_entry(const InputFile *file, const char *folder, const char *path, Preparer *prepare,
                       const void *context) {
    int lock = -1;
    if (!folder_create(folder) || !folder_lock(folder, true, &lock)) {
        error_append("; set TRAINER_DATA to a folder that can be written");
        return false;
    }
    bool ok = path_exists(path); // made by another process while we waited
    if (!ok) {
        AtomicFile prepared;
        remove_stale_entries(folder, path_name(path));
        ok = atomic_open(&prepared, path) && atomic_finish(&prepared, prepare(file, &prepared, context));
    }
    close(lock);
    return ok;
}

bool cache_prepare(InputFile *file, const char *kind, Preparer *prepare, const void *context) {
    Pool pool = {0};
    InputFile prepared = {0};
    const char *folder = data_folder(&pool, "prepared"),
               *name = folder ? entry_name(&pool, file, kind) : NULL;
    const char *path = name ? pool_format(&pool, "%s/%s", folder, name) : NULL;
    bool ok = path && (path_exists(path) || make_entry(file, folder, path, prepare, context)) &&
              input_open(&prepared, path);
    if (ok) {
        prepared.path = file->path;
        input_close(file);
        *file = prepared;
    }
    pool_free(&pool);
    return ok;
}

static bool gunzip(const InputFile *original, AtomicFile *prepared, const void *context) {
    static const int64_t most_bytes = (int64_t)4 << 30; // twenty times any set that comes packed
    (void)context;
    char buffer[64 << 10];
    gzFile packed = gzopen(original->path, "rbe");
    bool ok = packed || fail("cannot open %s: %s", original->path, strerror(errno));
    for (int got = 1, status = Z_OK; ok && got > 0;) {
        got = gzread(packed, buffer, sizeof buffer);
        gzerror(packed, &status);
        if (status != Z_OK)
            ok = refuse("%s is %s; get it again", original->path,
                        status == Z_BUF_ERROR ? "cut short" : "damaged");
        else if (prepared->bytes > most_bytes)
            ok = refuse("%s unpacks to more than the limit of %s", original->path,
                        format_bytes(most_bytes).text);
        else
            ok = atomic_append(prepared, buffer, got);
        notice_transfer(path_name(original->path),
                        ok && got ? min64(gzoffset(packed), original->bytes - 1) : original->bytes,
                        original->bytes);
    }
    if (packed)
        gzclose(packed);
    return ok;
}

bool cache_gunzip(InputFile *file) {
    unsigned char magic[3] = {0};
    if (!input_read(file, 0, magic, min64(sizeof magic, file->bytes)))
        return false;
    return memcmp(magic, "\x1f\x8b\x08", sizeof magic) != 0 || cache_prepare(file, "gunzip 1", gunzip, NULL);
}
