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

typedef struct {
    PassKind kind;
    Graph graph;
    Program program;
    Tensor *outputs[MOST_OUTPUTS];   // of the model
    Tensor *detections, *true_boxes; // where a detector is evaluated
    int64_t saved_bytes;             // by making activations again, and
    double extra_work;               // what that adds to the pass's own
} Pass;

// STORAGE_METRICS holds a Sums, the loss scale, and then each head's confusion matrix.
enum { SCALER_OFFSET = (sizeof(Sums) / TENSOR_ALIGNMENT + 1) * TENSOR_ALIGNMENT };

// `head` may be their count, which gives the end.
int64_t confusion_offset(const Heads *heads, int head);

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
} PassSetting;

// `pass` has its kind, and a graph with a pool.
bool pass_build(const PassSetting *setting, Pass *pass);
