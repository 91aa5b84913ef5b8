// A checkpoint is a safetensors file whose metadata makes it usable on its own. See
// docs/reference/checkpoints.md.
#pragma once

#include "core/base/folder_claim.h"
#include "core/report/run_files.h"
#include "core/store/progress.h"
#include "core/store/weights.h"

enum { CHECKPOINT_VERSION = 1, MOST_FOLDS = 100 };

// A zeroed Checkpoint is closed.
typedef struct {
    Safetensors stored;
    Node *config; // NULL for a safetensors file that is not ours
    Schema schema;
    uint64_t fingerprint;
    const char *architecture; // what its `model: auto` stands for, or NULL
    const char *path;         // of the file, or of the folder of folds
    int folds;                // see folds.h; otherwise 0
    Safetensors *later_folds; // after the first, which is `stored`
} Checkpoint;

static inline const Safetensors *checkpoint_file(const Checkpoint *checkpoint, int fold) {
    return fold ? &checkpoint->later_folds[fold - 1] : &checkpoint->stored;
}

// FOLDER/fold-N, for a fold from 0.
const char *fold_folder(Pool *pool, const char *folder, int fold);
bool folder_has_folds(const char *path);

// `path` is a file, or a run folder: its best checkpoint, or else its last. Unless `any_weights` is set,
// a file that is not one of ours is refused. The config and schema go to `pool`.
bool checkpoint_open(Pool *pool, Checkpoint *checkpoint, const char *path, bool any_weights);
void checkpoint_close(Checkpoint *checkpoint);

// What a model that starts from these weights keeps of their schema. Classes and target units go with
// the last layer, so they are left out where `skip`, which may be NULL, covers that.
Inheritance checkpoint_inheritance(const Checkpoint *checkpoint, const Node *skip);

bool checkpoint_read_progress(const Checkpoint *checkpoint, Progress *progress);

// What tuning chose for the run, or NULL.
static inline const char *checkpoint_verdicts(const Checkpoint *checkpoint) {
    return safetensors_metadata(&checkpoint->stored, "tuning");
}

// What a checkpoint says of the run that it comes from.
typedef struct {
    const char *config;
    uint64_t fingerprint;
    const char *architecture; // may be NULL
} Provenance;

// Refuses a model whose checkpoints could not be read again.
bool checkpoint_check_readable(const Engine *engine, const Provenance *provenance);

// `path` lies in `folder`. With `progress`, it also saves what a resume needs. Weights that are not finite
// are never saved; `*diverged` then says so.
bool checkpoint_save(Engine *engine, const FolderClaim *folder, const char *path,
                     const Provenance *provenance, const Progress *progress, bool *diverged);
