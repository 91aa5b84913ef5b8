// The op list of one pass: inputs, model, losses and, for training, gradients and the update.
#pragma once

#include "core/engine/update.h"
#include "core/graph/program.h"
#include "core/loader/loader_job.h"

// What tells one pass's program from another's. A short pass has its own, because padding it would
// corrupt batch statistics.
typedef struct {
    const Schema *schema; // of the samples as they are loaded
    int samples;
    bool training;
    bool accumulates; // the first pass of a step overwrites the gradients, which saves clearing them
    bool updates;     // the last one ends with the optimizer, so that a step can be a single launch
    bool frozen;      // the first layers are fixed
    int time;         // of its sequences, where they are padded
    // The samples of all ranks, in a pass that sums over them. So each rank's passes pair off with the
    // others', even where its own share of a short batch is a full one. GPUs must replay matching graphs.
    int shared_batch;
} PassKind;

typedef struct Pass {
    PassKind kind;
    Graph graph;
    Program program;
    Tensor *outputs[MOST_OUTPUTS]; // of the model. An evaluation keeps those that are tallied or reviewed
    Tensor *targets[MOST_OUTPUTS]; // of each head's loss
    Tensor *detections;            // where a detector is evaluated
    int64_t saved_bytes;           // by making activations again, and
    double extra_work;             // what that adds to the pass's own

    // Where it is cut up, these run in place of its own program: each part, and then the update.
    PartList parts;
    struct Pass *pieces; // [parts.count + 1]
} Pass;

// STORAGE_METRICS holds a Sums, the loss scale, each head's confusion matrix and, for a review, the sums of
// each sample by itself: [MOST_REVIEWED, heads, SUM_COUNT].
enum { SCALER_OFFSET = (sizeof(Sums) / TENSOR_ALIGNMENT + 1) * TENSOR_ALIGNMENT, MOST_REVIEWED = 64 };

// `head` may be their count, which gives the end.
int64_t confusion_offset(const Heads *heads, int head);

static inline int64_t sample_sums_offset(const Heads *heads, int64_t sample) {
    return confusion_offset(heads, heads->count) + sample * heads->count * (int64_t)sizeof(double[SUM_COUNT]);
}

typedef struct {
    const Network *network;
    const Backend *backend;
    const Schedule *schedule; // NULL when evaluating
    const int64_t *bytes;     // of each storage
    const PassLayout *layout;
    int ranks;
    Shards shards;
    bool averages_views; // test-time augmentation
    bool predicts;       // it ends at the outputs, with no loss
    bool reviews;        // each sample also gets a loss of its own
} PassSetting;

// `pass` has its kind, and a graph with a pool.
bool pass_build(const PassSetting *setting, Pass *pass);
