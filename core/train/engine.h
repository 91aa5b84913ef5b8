// A model on a device: its programs, and all the memory that they will ever need.
#pragma once

#include "core/layers/model.h"
#include "core/train/loader.h"
#include "core/train/metrics.h"

enum { MOST_CONFUSED_CLASSES = 1000 };

// A pass that starts a step overwrites the gradients, which saves clearing them; later ones add.
typedef enum { PASS_FIRST, PASS_LATER, PASS_EVALUATE } PassKind;

typedef struct {
    PassKind kind;
    int samples;
    const Split *split;
    Graph graph;
    Program program;
} PassProgram;

// Zero it, set the first four fields, then build, plan and allocate. It always needs engine_free.
typedef struct {
    Backend *backend;
    const Settings *settings;
    const Dataset *dataset;
    bool counts_confusion;

    Pool pool;
    Model model;
    Tensor *input;
    PassProgram **passes;
    int pass_count;
    Graph update_graph;
    Program update;
    int64_t bytes[STORAGE_COUNT]; // STORAGE_BATCH counts the loaders' buffers, which they allocate
    Memory memory;
} Engine;

bool engine_build(Engine *engine);

// Compiles every pass that this batching of the split can ask for and, for training, the update.
bool engine_plan(Engine *engine, const Split *split, const Batching *batching, bool training);

int64_t engine_bytes(const Engine *engine);

// Refuses what does not fit the device. Weights start as zeros.
bool engine_allocate(Engine *engine);
void engine_free(Engine *engine);

// Queues the passes of one batch and, for training, the update.
bool engine_step(Engine *engine, Loader *loader, const Split *split, const Batching *batching, int64_t step,
                 bool training);

// Waits for the device, and moves its sums to `metrics`.
bool engine_take_metrics(Engine *engine, Metrics *metrics);

// counts[classes, classes], over everything evaluated so far.
bool engine_read_confusion(Engine *engine, int64_t *counts);

// Adds the optimizer's ops to the empty `graph`, and says how much state they keep.
bool optimizer_graph(Graph *graph, const Model *model, const Settings *settings,
                     int64_t bytes[STORAGE_COUNT]);
