#include "datasets/cache/scratch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/environment.h"

static const char *scratch_folder(void) {
    const char *folder = environment_value("TMPDIR");
    return folder ? folder : P_tmpdir;
}

static bool cannot_write(void) {
    return fail("cannot write a temporary file in %s: %s; TMPDIR names another folder", scratch_folder(),
                strerror(errno));
}

bool scratch_open(Scratch *scratch) {
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s/trainer-XXXXXX", scratch_folder());
    const int descriptor = mkstemp(name);
    if (descriptor < 0)
        return cannot_write();
    unlink(name);
    snprintf(scratch->path, sizeof scratch->path, "/proc/self/fd/%d", descriptor);
    scratch->stream = fdopen(descriptor, "w");
    if (!scratch->stream)
        close(descriptor);
    return scratch->stream || fail("out of memory");
}

bool scratch_flush(const Scratch *scratch) {
    return (fflush(scratch->stream) == 0 && !ferror(scratch->stream)) || cannot_write();
}

void scratch_close(Scratch *scratch) {
    if (scratch->stream)
        fclose(scratch->stream);
    scratch->stream = NULL;
}

bool is_pipe(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

bool scratch_copy_pipe(Scratch *scratch, const char *path, uint64_t *hash) {
    FILE *pipe = fopen(path, "re");
    if (!pipe)
        return refuse_or_fail(errno, "cannot open %s: %s", path, strerror(errno));
    char block[64 << 10];
    Hash content;
    hash_start(&content);
    bool ok = scratch_open(scratch);
    for (size_t got = 0; ok && (got = fread(block, 1, sizeof block, pipe)) > 0;) {
        hash_add(&content, block, got);
        ok = fwrite(block, 1, got, scratch->stream) == got || cannot_write();
    }
    ok = ok && (!ferror(pipe) || fail("cannot read %s: %s", path, strerror(errno))) && scratch_flush(scratch);
    fclose(pipe);
    *hash = hash_value(&content);
    return ok;
}

bool cache_state_of_stream(CacheKey *key, Scratch *copy, const char **readable) {
    *readable = is_pipe(key->path) ? copy->path : key->path;
    if (*readable == key->path)
        return cache_state_of_file(key);
    if (!scratch_copy_pipe(copy, key->path, &key->state))
        return false;
    key->bytes = ftello(copy->stream);
    return true;
}
