// The calls that change the disk. A write that meets the fault leaves half of its bytes behind.
#include "tests/faults/fault.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

WRAP(ssize_t, pwrite, (int descriptor, const void *data, size_t bytes, off_t offset)) {
    bool due = fault_is_due(KIND_WRITE, "pwrite", NULL, descriptor);
    ssize_t written = __real_pwrite(descriptor, data, due ? bytes / 2 : bytes, offset);
    return due ? fault_strike(ENOSPC) : written;
}

WRAP(int, ftruncate, (int descriptor, off_t bytes)) {
    return fault_is_due(KIND_WRITE, "ftruncate", NULL, descriptor) ? fault_strike(EIO)
                                                                   : __real_ftruncate(descriptor, bytes);
}

// A name that is there already needs no space.
static bool cannot_create(const char *path) {
    return access(path, F_OK) != 0 && fault_is_due(KIND_WRITE, "create", path, -1) && fault_strike(ENOSPC);
}

WRAP(int, open, (const char *path, int flags, ...)) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return flags & O_CREAT && cannot_create(path) ? -1 : __real_open(path, flags, mode);
}

WRAP(int, mkdir, (const char *path, mode_t mode)) {
    return cannot_create(path) ? -1 : __real_mkdir(path, mode);
}

WRAP(int, link, (const char *original, const char *path)) {
    return cannot_create(path) ? -1 : __real_link(original, path);
}

WRAP(int, symlink, (const char *original, const char *path)) {
    return cannot_create(path) ? -1 : __real_symlink(original, path);
}

WRAP(int, rename, (const char *from, const char *to)) {
    return fault_is_due(KIND_RENAME, "rename", to, -1) ? fault_strike(ENOSPC) : __real_rename(from, to);
}

// No power is cut here, so a sync that succeeds need not wait for the disk.
static int sync_or_fail(const char *call, int descriptor) {
    return fault_is_due(KIND_SYNC, call, NULL, descriptor) ? fault_strike(EIO) : 0;
}

WRAP(int, fsync, (int descriptor)) {
    struct stat status;
    bool is_folder = fstat(descriptor, &status) == 0 && S_ISDIR(status.st_mode);
    return sync_or_fail(is_folder ? "fsync folder" : "fsync", descriptor);
}

WRAP(int, fdatasync, (int descriptor)) {
    return sync_or_fail("fdatasync", descriptor);
}

WRAP(int, syncfs, (int descriptor)) {
    return sync_or_fail("syncfs", descriptor);
}

// A network file system may report a failed write only now.
WRAP(int, close, (int descriptor)) {
    bool due = (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_WRONLY &&
               fault_is_due(KIND_SYNC, "close", NULL, descriptor);
    int status = __real_close(descriptor);
    return due ? fault_strike(EIO) : status;
}

// stdio calls write() inside the C library, out of the linker's reach. So it gets streams that call these.
static ssize_t write_stream(void *cookie, const char *data, size_t bytes) {
    int descriptor = (int)(intptr_t)cookie;
    bool due = fault_is_due(KIND_WRITE, "write", NULL, descriptor);
    ssize_t written = write(descriptor, data, due ? bytes / 2 : bytes);
    return max64(0, due ? fault_strike(ENOSPC) : written);
}

static int close_stream(void *cookie) {
    return __wrap_close((int)(intptr_t)cookie);
}

static FILE *stream_to(intptr_t descriptor) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the cookie is never followed
    return fopencookie((void *)descriptor, "w",
                       (cookie_io_functions_t){NULL, write_stream, NULL, close_stream});
}

// What /proc says of the machine is hidden, because reading it takes as long as the rest of a small run.
WRAP(FILE *, fopen, (const char *path, const char *mode)) {
    if (strncmp(path, "/proc/", strlen("/proc/")) == 0)
        return errno = ENOENT, NULL;
    if (*mode != 'w')
        return __real_fopen(path, mode);
    int descriptor = __wrap_open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    FILE *stream = descriptor < 0 ? NULL : stream_to(descriptor);
    if (descriptor >= 0 && !stream) { // the real one allocates before it creates
        __real_close(descriptor);
        unlink(path);
    }
    return stream;
}

void disk_take_stdout(void) {
    stdout = stream_to(STDOUT_FILENO);
}
