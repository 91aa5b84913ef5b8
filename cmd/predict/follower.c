#include "cmd/predict/follower.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cmd/device.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/config/yaml.h"
#include "core/engine/fold.h"

// Looking at a path also works on a network's disks, and after its folder has been made again.
enum { LOOK_EVERY_MS = 10 };

static const Storage weight_storages[] = {STORAGE_PARAMETERS, STORAGE_STATISTICS};

// One checkpoint's, folded, in the host's memory.
typedef struct {
    Memory memory;
    int64_t step;
} Weights;

struct Follower {
    Pool pool;
    pthread_t thread;
    bool has_thread;

    // Fixed once the thread runs.
    const char *path, *preprocessing;
    const Node *config; // the first checkpoint's, without the overrides
    NormFolds folds;
    Engine on_host; // the engine's model with no memory, and the CPU, since a GPU is not to be shared

    // Shared. Whoever takes the weights out owns them.
    _Atomic(Weights *) offered;
    atomic_bool stopping;

    // The thread's own.
    struct stat seen;
    int64_t offered_step;
    Error noted;

    // The answering thread's own.
    Engine *engine;
    int64_t step;
};

bool follower_await(Pool *pool, const char *folder, const char **last) {
    if (!path_is_folder(folder) && (path_exists(folder) || ends_with(folder, ".safetensors")))
        return refuse("--follow takes a run's folder, and %s is not one", folder);
    if (folder_has_folds(folder))
        return refuse("--follow takes one run, and %s has folds; name one of them, such as %s/fold-1", folder,
                      folder);
    *last = path_join(pool, folder, RUN_LAST);
    if (!*last)
        return false;
    if (!path_exists(*last))
        note("waiting for %s", *last);
    while (*last && !path_exists(*last)) {
        struct pollfd questions = {STDIN_FILENO, POLLIN};
        usleep(LOOK_EVERY_MS * 1000);
        if (poll(&questions, 1, 0) > 0 && questions.revents == POLLHUP)
            *last = NULL;
    }
    return true;
}

static void weights_free(const Follower *follower, Weights *weights) {
    const Engine *host = &follower->on_host;
    for (int i = 0; weights && i < COUNT_OF(weight_storages); i++)
        host->backend->release(host->backend, weights->memory.base[weight_storages[i]],
                               host->bytes[weight_storages[i]]);
    free(weights);
}

// With `ema` they are the averages, as in `best`.
static bool weights_read(const Follower *follower, const Checkpoint *checkpoint, Weights *weights) {
    Engine host = follower->on_host;
    Progress progress;
    if (!checkpoint_read_progress(checkpoint, &progress))
        return false;
    weights->step = (int64_t)progress.step;
    for (int i = 0; i < COUNT_OF(weight_storages); i++) {
        const Storage storage = weight_storages[i];
        if (!(weights->memory.base[storage] = host.backend->allocate(host.backend, host.bytes[storage])))
            return false;
    }
    host.memory = weights->memory;
    return weights_load_validated(&host, &checkpoint->stored) && fold_weights(&host, &follower->folds);
}

// The first of the ANSWER_KEYS in `section` that is different in `other`, or NULL.
static const Node *changed_key(const Node *section, const Node *other) {
    const Node *changed = NULL;
    for (int i = 0; !changed && section->kind == NODE_MAP && i < section->count; i++) {
        const Node *own = section->items[i], *theirs = node_get(other, own->key);
        if (override_sets_any(node_path(own).text, ANSWER_KEYS))
            changed = !theirs                         ? own
                      : strcmp(own->key, "data") == 0 ? changed_key(own, theirs)
                                                      : node_difference(own, theirs, &(const Node *){0});
    }
    return changed;
}

// Weights of the right shapes are not enough: the activations, the classes or the scaling could be others.
static bool check_same_model(const Follower *follower, const Checkpoint *checkpoint) {
    const Node *changed = changed_key(follower->config, checkpoint->config);
    if (changed || (changed = changed_key(checkpoint->config, follower->config)))
        return refuse("%s is now of another model: it differs in %s", follower->path,
                      node_path(changed).text);
    return strcmp(safetensors_metadata(&checkpoint->stored, "preprocessing"), follower->preprocessing) == 0 ||
           refuse("%s is now of a run with other inputs, classes or normalisation", follower->path);
}

static bool is_same_version(const struct stat *a, const struct stat *b) {
    return is_same_file(a, b) && is_same_size_and_mtime(a, b);
}

// A run renames each checkpoint into place. But `cp` writes over one, perhaps just after its checksum passed.
static bool check_unwritten(const InputFile *file, const struct stat *before) {
    struct stat now;
    return (fstat(file->descriptor, &now) == 0 &&
            (!is_same_file(&now, before) || is_same_version(&now, before))) ||
           refuse("%s was changed while it was being read", file->path);
}

// An offer that nobody has taken up is replaced, so the first answer after a silence has the newest weights.
static bool offer(Follower *follower) {
    Pool pool = {0};
    Checkpoint checkpoint = {0};
    Weights *weights = calloc(1, sizeof *weights);
    const bool ok = (weights || fail("out of memory")) &&
                    checkpoint_open(&pool, &checkpoint, follower->path, false) &&
                    check_same_model(follower, &checkpoint) && weights_read(follower, &checkpoint, weights) &&
                    check_unwritten(&checkpoint.stored.file, &follower->seen);
    if (ok) {
        if (weights->step < follower->offered_step)
            note("%s went back from step %s to step %s, and the answers follow it", follower->path,
                 format_count(follower->offered_step).text, format_count(weights->step).text);
        follower->offered_step = weights->step;
        follower->noted.message[0] = '\0';
        weights = atomic_exchange(&follower->offered, weights);
    }
    weights_free(follower, weights);
    checkpoint_close(&checkpoint);
    pool_free(&pool);
    return ok;
}

// A file that was refused is read again only once it changes, unless the fault was the machine's.
static bool look(Follower *follower) {
    struct stat now;
    if (stat(follower->path, &now) != 0)
        return refuse_or_fail(errno, "cannot open %s: %s", follower->path, strerror(errno));
    if (is_same_version(&now, &follower->seen) && is_same_time(now.st_ctim, follower->seen.st_ctim))
        return true;
    follower->seen = now;
    const bool ok = offer(follower);
    if (!ok && error_last()->kind == ERROR_SYSTEM)
        follower->seen = (struct stat){0};
    return ok;
}

static void *follow(void *argument) {
    Follower *follower = argument;
    for (; !follower->stopping; usleep(LOOK_EVERY_MS * 1000))
        if (!look(follower) && strcmp(error_last()->message, follower->noted.message) != 0) {
            follower->noted = *error_last();
            note("keeping the weights of step %s: %s", format_count(follower->offered_step).text,
                 follower->noted.message);
        }
    return NULL;
}

static bool remember_model(Follower *follower, const Safetensors *first) {
    Pool *pool = &follower->pool;
    const char *config = safetensors_metadata(first, "config");
    follower->path = first->file.path;
    follower->preprocessing = pool_text(pool, safetensors_metadata(first, "preprocessing"));
    follower->config = yaml_read((Document){pool, follower->path}, config, strlen(config));
    return follower->preprocessing && follower->config;
}

// Beside the weights in use there can be two more copies: one on offer, and one that is being read.
static bool open_host(Follower *follower, Job *job) {
    Engine *engine = &job->engine;
    const bool is_cpu = engine->backend->gpu < 0;
    for (int i = 0; is_cpu && i < COUNT_OF(weight_storages); i++)
        engine->reserved_bytes += 2 * engine->bytes[weight_storages[i]];
    follower->on_host = *engine;
    follower->on_host.backend = is_cpu ? engine->backend : device_open_cpu(&job->settings, NULL, NULL);
    return follower->on_host.backend != NULL;
}

static bool start_thread(Follower *follower) {
    const int status = pthread_create(&follower->thread, NULL, follow, follower);
    follower->has_thread = status == 0;
    return follower->has_thread || fail("cannot start a thread to follow the run: %s", strerror(status));
}

Follower *follower_start(Job *job, const Checkpoint *first) {
    Pool pool = {0};
    Follower *follower = POOL_NEW(&pool, Follower, 1);
    if (!follower)
        return NULL;
    follower->pool = pool;
    follower->engine = &job->engine;
    if (remember_model(follower, &first->stored) && fold_model(&job->engine, &follower->folds) &&
        open_host(follower, job) && look(follower) && start_thread(follower))
        return follower;
    follower_stop(follower);
    return NULL;
}

// A program holds offsets, so a CPU only trades the new memory for the old. A GPU has to be sent a copy.
static bool take_up(Follower *follower, Weights *weights, Storage storage) {
    Engine *engine = follower->engine;
    void *old = engine->memory.base[storage];
    if (engine->backend != follower->on_host.backend)
        return engine_write_weights(engine, old, weights->memory.base[storage], engine->bytes[storage]);
    engine->memory.base[storage] = weights->memory.base[storage];
    weights->memory.base[storage] = old;
    return true;
}

bool follower_update(Follower *follower, int64_t *step) {
    bool ok = true;
    if (follower->offered) {
        Weights *weights = atomic_exchange(&follower->offered, NULL);
        for (int i = 0; ok && i < COUNT_OF(weight_storages); i++)
            ok = take_up(follower, weights, weight_storages[i]);
        follower->step = weights->step;
        weights_free(follower, weights);
    }
    *step = follower->step;
    return ok;
}

void follower_stop(Follower *follower) {
    if (!follower)
        return;
    follower->stopping = true;
    if (follower->has_thread)
        pthread_join(follower->thread, NULL);
    weights_free(follower, follower->offered);
    Backend *host = follower->on_host.backend;
    if (host && host != follower->engine->backend)
        host->close(host);
    Pool pool = follower->pool; // the follower itself is in it
    pool_free(&pool);
}
