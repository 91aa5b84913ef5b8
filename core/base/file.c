#include "core/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/file_watch.h"
#include "core/base/path.h"
#include "core/base/text.h"

bool input_open(InputFile *file, const char *path) {
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // a pipe is refused, not waited for
    if (descriptor < 0)
        return refuse_or_fail(errno, "cannot open %s: %s", path, strerror(errno));
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
        close(descriptor);
        return refuse("%s is %s, where a file is needed", path,
                      path_is_folder(path) ? "a folder" : "a pipe or device");
    }
    *file = (InputFile){path, descriptor, status.st_size};
    file_watch_opened(descriptor, &status);
    return true;
}

bool input_read(const InputFile *file, int64_t offset, void *into, int64_t bytes) {
    file_watch_read(file->descriptor, file->path);
    for (int64_t done = 0; done < bytes;) {
        ssize_t got = pread(file->descriptor, (char *)into + done, (size_t)(bytes - done), offset + done);
        if (got == 0)
            return refuse("%s is cut short: it ends before byte %s", file->path,
                          format_count(offset + bytes).text);
        if (got < 0 && errno != EINTR)
            return fail("cannot read %s: %s", file->path, strerror(errno));
        done += max64(got, 0);
    }
    return true;
}

void input_close(InputFile *file) {
    if (file->path) {
        file_watch_closed(file->descriptor);
        close(file->descriptor);
    }
    *file = (InputFile){0};
}

static bool check_limit(const char *path, int64_t bytes, int64_t limit) {
    return bytes <= limit || refuse("%s is larger than the limit of %s", path, format_bytes(limit).text);
}

char *file_read_all(Pool *pool, const char *path, int64_t limit, int64_t *bytes) {
    FILE *stream = fopen(path, "rbe");
    if (!stream) {
        refuse_or_fail(errno, "cannot open %s: %s", path, strerror(errno));
        return NULL;
    }
    char *text = pool_alloc(pool, (size_t)limit + 2, 1);
    *bytes = text ? (int64_t)fread(text, 1, (size_t)limit + 1, stream) : 0;
    bool ok = text != NULL;
    if (ferror(stream))
        ok = refuse_or_fail(errno, "cannot read %s: %s", path, strerror(errno));
    fclose(stream);
    return ok && check_limit(path, *bytes, limit) ? text : NULL;
}

char *file_read_whole(Pool *pool, const char *path, int64_t limit, int64_t *bytes) {
    InputFile file = {0};
    if (!input_open(&file, path))
        return NULL;
    *bytes = file.bytes;
    char *text = check_limit(path, file.bytes, limit) ? POOL_NEW(pool, char, file.bytes + 1) : NULL;
    const bool ok = text && input_read(&file, 0, text, file.bytes);
    input_close(&file);
    return ok ? text : NULL;
}

bool file_write(int descriptor, const char *path, int64_t offset, const void *data, int64_t bytes) {
    for (int64_t done = 0; done < bytes;) {
        ssize_t put = pwrite(descriptor, (const char *)data + done, (size_t)(bytes - done), offset + done);
        if (put < 0 && errno != EINTR)
            return fail("cannot write %s: %s", path, strerror(errno));
        done += max64(put, 0);
    }
    return true;
}

bool atomic_open(AtomicFile *file, const char *path) {
    *file = (AtomicFile){.path = path};
    if (snprintf(file->partial, sizeof file->partial, "%s.partial", path) >= (int)sizeof file->partial)
        return refuse("the path %.200s... is too long", path);
    file->descriptor = open(file->partial, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return file->descriptor >= 0 || fail("cannot write %s: %s", path, strerror(errno));
}

bool atomic_append(AtomicFile *file, const void *data, int64_t bytes) {
    file->bytes += bytes;
    return file_write(file->descriptor, file->path, file->bytes - bytes, data, bytes);
}

// Makes a rename survive a power cut. Some file systems cannot, and then the file is whole either way.
static void sync_folder_of(const char *path) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", (int)(path_name(path) - path), path);
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor >= 0) {
        fsync(descriptor);
        close(descriptor);
    }
}

// The folder may have been replaced during the write, and the name may be in use in the new one.
static bool name_is_taken(const AtomicFile *file) {
    struct stat own, found;
    return fstat(file->descriptor, &own) == 0 && stat(file->partial, &found) == 0 &&
           !is_same_file(&own, &found);
}

bool atomic_finish(AtomicFile *file, bool written) {
    bool synced = written && fsync(file->descriptor) == 0;
    const int reason = errno;
    if (name_is_taken(file)) {
        close(file->descriptor);
        return written && fail("cannot write %s: another process is writing it", file->path);
    }
    errno = reason;
    bool closed = close(file->descriptor) == 0;
    if (synced && closed && rename(file->partial, file->path) == 0) {
        sync_folder_of(file->path);
        return true;
    }
    if (written)
        fail("cannot write %s: %s", file->path, strerror(errno));
    unlink(file->partial);
    return false;
}

bool file_replace(const char *path, const char *text) {
    AtomicFile file;
    return atomic_open(&file, path) &&
           atomic_finish(&file, atomic_append(&file, text, (int64_t)strlen(text)));
}
