#include "core/base/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/notice.h"
#include "core/base/text.h"

char *path_join(Pool *pool, const char *folder, const char *name) {
    return folder ? pool_format(pool, "%s%s%s", folder, ends_with(folder, "/") ? "" : "/", name) : NULL;
}

static char *made_absolute(Pool *pool, const char *folder, const char *path) {
    char working[PATH_MAX];
    const char *home = getenv("HOME");
    if (path[0] == '/')
        return pool_text(pool, path);
    if (home && starts_with(path, "~/"))
        return pool_format(pool, "%s%s", home, path + 1);
    if (!folder)
        folder = getcwd(working, sizeof working);
    if (!folder) {
        fail("cannot find the working directory: %s", strerror(errno));
        return NULL;
    }
    while (starts_with(path, "./"))
        path += 1 + strspn(path + 1, "/");
    return path_join(pool, folder, path);
}

// Only the file system knows where ".." leads. Links after the last one are kept as they were written.
char *path_resolve(Pool *pool, const char *folder, const char *path) {
    char *whole = made_absolute(pool, folder, path), *rest = NULL, real[PATH_MAX];
    for (char *up = whole ? strstr(whole, "/../") : NULL; up; up = strstr(up + 1, "/../"))
        rest = up + strlen("/..");
    const char *start = rest ? pool_format(pool, "%.*s", (int)(rest - whole), whole) : NULL;
    if (rest && !start)
        return NULL;
    return start && realpath(start, real) ? made_absolute(pool, real, rest + 1) : whole;
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_without_last_slashes(Pool *pool, const char *path) {
    int length = (int)strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    return pool_format(pool, "%.*s", length, path);
}

char *path_folder(Pool *pool, const char *path) {
    int length = (int)(path_name(path) - path);
    return length ? pool_format(pool, "%.*s", length > 1 ? length - 1 : 1, path) : pool_format(pool, ".");
}

char *path_stem(Pool *pool, const char *path) {
    const char *name = path_name(path), *dot = strrchr(name, '.');
    return pool_format(pool, "%.*s", dot && dot != name ? (int)(dot - name) : (int)strlen(name), name);
}

bool path_is_under(const char *path, const char *top) {
    return starts_with(path, top) && (ends_with(top, "/") || !path[strlen(top)] || path[strlen(top)] == '/');
}

const char *path_near_program(const char *const *places, char found[PATH_MAX]) {
    char program[PATH_MAX] = "", place[2 * PATH_MAX];
    bool known = readlink("/proc/self/exe", program, sizeof program - 1) > 0;
    for (; known && *places; places++) {
        snprintf(place, sizeof place, "%.*s%s", (int)(path_name(program) - program), program, *places);
        if (realpath(place, found))
            return found;
    }
    return NULL;
}

bool path_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool path_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool path_is_same(const char *first, const char *second) {
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && is_same_file(&a, &b);
}

bool folder_has(const char *folder, const char *name) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path && path_exists(path);
}

static int by_order(const void *a, const void *b, void *order) {
    return (*(int (**)(const char *, const char *))order)(*(const char *const *)a, *(const char *const *)b);
}

bool folder_list(Pool *pool, const char *folder, bool (*is_wanted)(const char *name),
                 int (*order)(const char *, const char *), Names *paths) {
    *paths = (Names){0};
    DIR *listing = opendir(folder);
    bool ok = true;
    for (const struct dirent *entry = NULL; ok && listing && (errno = 0, entry = readdir(listing));)
        if (is_wanted(entry->d_name)) {
            const char *path = path_join(pool, folder, entry->d_name);
            ok = path && POOL_APPEND(pool, paths->names, paths->count, path);
        }
    const int reason = errno;
    if (listing)
        closedir(listing);
    if (ok && reason)
        ok = refuse_or_fail(reason, "cannot read the folder %s: %s", folder, strerror(reason));
    if (ok && paths->count)
        qsort_r((void *)paths->names, (size_t)paths->count, sizeof *paths->names, by_order, (void *)&order);
    errno = reason;
    return ok;
}

bool folder_create(const char *path) {
    char part[PATH_MAX];
    size_t length = strlen(path);
    if (length == 0 || length >= sizeof part)
        return errno = ENAMETOOLONG, refuse("'%.200s' cannot be the name of a folder", path);
    for (size_t end = 1; end <= length; end++) {
        if (end < length && path[end] != '/')
            continue;
        snprintf(part, sizeof part, "%.*s", (int)end, path);
        int reason = mkdir(part, 0777) == 0 ? 0 : errno;
        if (!reason || path_is_folder(part))
            continue;
        errno = reason;
        return reason == EEXIST ? refuse("%s is a file, where a folder is needed", part)
                                : fail("cannot create the folder %s: %s", part, strerror(reason));
    }
    return true;
}

bool file_lock(const char *path, const char *waiting_for, int *descriptor) {
    *descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (*descriptor < 0)
        return fail("cannot write in %.*s: %s", (int)(path_name(path) - path) - 1, path, strerror(errno));
    // Any failure but EWOULDBLOCK means a file system without locks, which should not stop the work.
    if (flock(*descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return true;
    if (waiting_for) {
        note("waiting for %s", waiting_for);
        if (TEMP_FAILURE_RETRY(flock(*descriptor, LOCK_EX)) == 0)
            return true;
    }
    close(*descriptor);
    *descriptor = -1;
    return refuse("%.*s is in use by a trainer that is still running", (int)(path_name(path) - path) - 1,
                  path);
}

bool folder_lock(const char *path, bool wait, int *descriptor) {
    char name[PATH_MAX + sizeof "/" FOLDER_LOCK], holder[PATH_MAX + 64];
    snprintf(name, sizeof name, "%s/" FOLDER_LOCK, path);
    snprintf(holder, sizeof holder, "another trainer that is writing in %s", path);
    return file_lock(name, wait ? holder : NULL, descriptor);
}
