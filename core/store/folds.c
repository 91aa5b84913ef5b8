#include "core/store/folds.h"

#include <string.h>

#include "core/base/path.h"

static bool read_whether_ended(const char *path, bool *has_ended) {
    Pool pool = {0};
    Checkpoint last = {0};
    Progress progress;
    const bool ok = checkpoint_open(&pool, &last, path, false) && checkpoint_read_progress(&last, &progress);
    const int patience = node_whole_number(node_get(node_get(last.config, "early_stop"), "patience"));
    *has_ended = ok && (progress.step >= progress.planned_steps || (patience && progress.misses >= patience));
    checkpoint_close(&last);
    pool_free(&pool);
    return ok;
}

// A `best` whose `last` was deleted counts as trained.
static bool open_fold(Pool *pool, const char *folder, int fold, Checkpoint *checkpoint) {
    const char *path = fold_folder(pool, folder, fold), *last = path_join(pool, path, RUN_LAST),
               *best = path_join(pool, path, RUN_BEST);
    *checkpoint = (Checkpoint){0};
    if (!last || !best)
        return false;
    bool has_ended = path_exists(best);
    if (path_exists(last) && !read_whether_ended(last, &has_ended))
        return false;
    if (!has_ended)
        return refuse("%s is not trained to its end; finish the run with: trainer run %s --resume", path,
                      folder);
    if (!checkpoint_open(pool, checkpoint, path, false))
        return false;
    Node *folds = node_get(checkpoint->config, "folds");
    if (node_whole_number(node_get(folds, "only")) != fold + 1)
        return refuse("%s was not trained as fold %d of a run", path, fold + 1);
    node_remove(folds, "only");
    return true;
}

static bool agree_on(const Node *first, const Node *other, const char *const *keys) {
    for (; *keys; keys++)
        if (!nodes_are_equal(node_get(first, *keys), node_get(other, *keys)))
            return false;
    return true;
}

// The folds share one way of reading the data, and must have drawn their splits alike.
static bool check_same_run(const Checkpoint *first, const Checkpoint *other) {
    const bool same =
        first->fingerprint == other->fingerprint &&
        strcmp(safetensors_metadata(&first->stored, "preprocessing"),
               safetensors_metadata(&other->stored, "preprocessing")) == 0 &&
        agree_on(first->config, other->config, (const char *const[]){"folds", "seed", "model", NULL}) &&
        agree_on(node_get(first->config, "data"), node_get(other->config, "data"),
                 (const char *const[]){"seed", "group", "limit", NULL});
    return same || refuse("%s and %s are not folds of one run", first->path, other->path);
}

static bool open_folds(Pool *pool, Checkpoint *checkpoint, const char *folder) {
    if (!open_fold(pool, folder, 0, checkpoint))
        return false;
    const int folds = (int)clamp64(
        node_whole_number(node_get(node_get(checkpoint->config, "folds"), "count")), 1, MOST_FOLDS);
    bool ok = (checkpoint->later_folds = POOL_NEW(pool, Safetensors, folds)) != NULL;
    for (checkpoint->folds = 1; ok && checkpoint->folds < folds; checkpoint->folds++) {
        Checkpoint other;
        ok = open_fold(pool, folder, checkpoint->folds, &other) && check_same_run(checkpoint, &other);
        checkpoint->later_folds[checkpoint->folds - 1] = other.stored;
    }
    checkpoint->path = folder;
    return ok;
}

bool checkpoint_open_model(Pool *pool, Checkpoint *checkpoint, const char *path) {
    return folder_has_folds(path) ? open_folds(pool, checkpoint, path)
                                  : checkpoint_open(pool, checkpoint, path, false);
}

bool checkpoint_load(Engine *engine, const Checkpoint *checkpoint) {
    for (int fold = 0; fold < max64(1, checkpoint->folds); fold++)
        if (!weights_load_copy(engine, checkpoint_file(checkpoint, fold), fold))
            return false;
    return true;
}
