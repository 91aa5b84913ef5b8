#include "core/store/folds.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/path.h"

static bool open_fold(Pool *pool, const char *folder, int fold, Checkpoint *checkpoint) {
    const char *path = fold_folder(pool, folder, fold),
               *last = path ? pool_format(pool, "%s/last.safetensors", path) : NULL,
               *best = path ? pool_format(pool, "%s/best.safetensors", path) : NULL;
    *checkpoint = (Checkpoint){0};
    if (!last || !best)
        return false;
    if (!path_exists(last) && !path_exists(best))
        return refuse("%s has no checkpoint yet; finish the run with: trainer run %s --resume", path, folder);
    if (!checkpoint_open(pool, checkpoint, path, false))
        return false;
    Node *folds = node_get(checkpoint->config, "folds");
    const Node *only = node_get(folds, "only");
    if (!only || !only->text || strtol(only->text, NULL, 10) != fold + 1)
        return refuse("%s was not trained as fold %d of a run", path, fold + 1);
    node_remove(folds, "only");
    return true;
}

// The folds share one way of reading the data, and must have drawn their splits alike.
static bool check_same_run(const Checkpoint *first, const Checkpoint *other) {
    const Node *unused = NULL;
    bool same = first->fingerprint == other->fingerprint &&
                strcmp(safetensors_metadata(&first->stored, "preprocessing"),
                       safetensors_metadata(&other->stored, "preprocessing")) == 0;
    for (const char *const *key = (const char *const[]){"folds", "seed", "model", NULL}; same && *key; key++)
        same = node_get(first->config, *key) && node_get(other->config, *key) &&
               !node_difference(node_get(first->config, *key), node_get(other->config, *key), &unused);
    return same || refuse("%s and %s are not folds of one run", first->path, other->path);
}

static bool open_folds(Pool *pool, Checkpoint *checkpoint, const char *folder) {
    if (!open_fold(pool, folder, 0, checkpoint))
        return false;
    const Node *count = node_get(node_get(checkpoint->config, "folds"), "count");
    const int folds = count && count->text ? (int)clamp64(strtol(count->text, NULL, 10), 1, MOST_FOLDS) : 1;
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
