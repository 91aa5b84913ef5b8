#include "datasets/hub/hub.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "datasets/hub/remote.h"

// The number of words between slashes; 0 unless each is safe both in a path and in an address.
static int count_words(const char *text) {
    enum { LONGEST = 96 };
    for (int words = 1;; words++) {
        size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-");
        if (length == 0 || length > LONGEST || *text == '.' || (text[length] && text[length] != '/'))
            return 0;
        if (!text[length])
            return words;
        text += length + 1;
    }
}

// A record that cannot be read is as good as none: the hub is asked.
static const char *recorded_commit(const HubModel *model) {
    const char *path = pool_format(model->pool, "%s/refs/%s", model->folder, model->revision);
    char *text = path ? file_read_all(model->pool, path, COMMIT_DIGITS + 2, &(int64_t){0}) : NULL;
    if (text)
        text[strcspn(text, "\r\n")] = '\0';
    return is_hex(text, COMMIT_DIGITS) ? text : NULL;
}

bool hub_open(Pool *pool, const char *name, HubModel *model) {
    const char *at = strchr(name, '@');
    *model = (HubModel){pool, pool_format(pool, "%.*s", (int)strcspn(name, "@"), name), at ? at + 1 : "main"};
    if (!model->name)
        return false;
    // With "--" in it, a name could share its folder with another.
    if (count_words(model->name) != 2 || strstr(model->name, "--") || !count_words(model->revision))
        return refuse(
            "expected hf:OWNER/MODEL or hf:OWNER/MODEL@REVISION, as in hf:timm/resnet18.a1_in1k, but "
            "found 'hf:%.200s'",
            name);
    const char *cache = hub_cache_folder(pool);
    const char *entry =
        pool_format(pool, "models--%.*s--%s", (int)strcspn(name, "/"), name, path_name(model->name));
    if (!cache || !entry)
        return false;
    model->folder = pool_format(pool, "%s/%s", cache, entry);
    model->locks = pool_format(pool, "%s/.locks/%s", cache, entry);
    if (!model->folder || !model->locks)
        return false;
    model->commit = is_hex(model->revision, COMMIT_DIGITS) ? model->revision : recorded_commit(model);
    return true;
}

static const char *in_commit(const HubModel *model, const char *part, const char *file) {
    return pool_format(model->pool, "%s/%s/%s/%s", model->folder, part, model->commit, file);
}

bool hub_find(const HubModel *model, const char *file, const char **path) {
    const char *link = model->commit ? in_commit(model, "snapshots", file) : "";
    *path = link && path_exists(link) ? link : NULL;
    return link != NULL;
}

// Takes NULL, and fails.
static bool create_folder_of(Pool *pool, const char *path) {
    const char *folder = path ? path_folder(pool, path) : NULL;
    return folder && folder_create(folder);
}

static bool lock_blob(const HubModel *model, const char *digest, int *descriptor) {
    const char *path = pool_format(model->pool, "%s/%s.lock", model->locks, digest);
    const char *holder = pool_format(model->pool, "another program that is downloading %s", model->name);
    return holder && create_folder_of(model->pool, path) && file_lock(path, holder, descriptor);
}

// On a file system without links, the blob itself moves into the snapshot.
static bool store(const HubModel *model, const RemoteFile *remote, const char *link) {
    Pool *pool = model->pool;
    const char *blob = pool_format(pool, "%s/blobs/%s", model->folder, remote->download.digest);
    const char *target = pool_format(pool, "../../blobs/%s", remote->download.digest);
    struct stat status;
    if (path_exists(link))
        return true;
    if (!target || !create_folder_of(pool, blob))
        return false;
    bool present = stat(blob, &status) == 0 && status.st_size == remote->download.bytes;
    if ((!present && !remote_download(remote, blob)) || !create_folder_of(pool, link))
        return false;
    unlink(link); // it may lead nowhere
    return symlink(target, link) == 0 || rename(blob, link) == 0 ||
           fail("cannot write %s: %s", link, strerror(errno));
}

static bool record_commit(const HubModel *model) {
    const char *recorded = recorded_commit(model);
    if (strcmp(model->revision, model->commit) == 0 || (recorded && strcmp(recorded, model->commit) == 0))
        return true;
    const char *path = pool_format(model->pool, "%s/refs/%s", model->folder, model->revision);
    return create_folder_of(model->pool, path) && file_replace(path, model->commit);
}

// Only a hub that names the commit vouches for the absence. Failing to record it costs one more question.
static void record_absence(const HubModel *model, const RemoteFile *remote, const char *marker) {
    int descriptor = remote->commit && create_folder_of(model->pool, marker)
                         ? open(marker, O_WRONLY | O_CREAT | O_CLOEXEC, 0666)
                         : -1;
    if (descriptor >= 0)
        close(descriptor);
}

bool hub_get(HubModel *model, const char *file, bool required, const char **path) {
    const char *marker = !required && model->commit ? in_commit(model, ".no_exist", file) : NULL;
    RemoteFile remote;
    model->lacked_file = false;
    if (!hub_find(model, file, path))
        return false;
    if (*path || (marker && path_exists(marker)))
        return true;
    if (hub_offline_by())
        return refuse("%s of %s is not in %s, and %s forbids a download", file, model->name, model->folder,
                      hub_offline_by());
    // A required file settles the commit, and the others then come from the same one.
    if (!remote_describe(model->pool, model->name, marker ? model->commit : model->revision, file, &remote)) {
        model->lacked_file = remote.absent;
        if (remote.absent && marker)
            record_absence(model, &remote, marker);
        return remote.absent && !required;
    }
    model->commit = marker ? model->commit : remote.commit;
    *path = in_commit(model, "snapshots", file);
    int lock = -1;
    bool ok = *path && lock_blob(model, remote.download.digest, &lock) && store(model, &remote, *path) &&
              (marker || record_commit(model));
    if (lock >= 0)
        close(lock);
    if (!ok && error_last()->kind == ERROR_SYSTEM)
        error_append("; HF_HOME chooses where models are kept");
    return ok;
}
