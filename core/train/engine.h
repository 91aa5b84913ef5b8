// A model on a device: its programs, and all the memory that they will ever need.
#pragma once

#include "core/graph/tuner.h"
#include "core/layers/model.h"
#include "core/ranks/ranks.h"
#include "core/train/loader.h"
#include "core/train/metrics.h"

// What tells one pass's program from another's. A short pass has its own, because padding it would
// corrupt batch statistics.
typedef struct {
    const Split *split;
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
    Tensor *outputs; // of the model
} Pass;

// Zero it and set the first fields, then build, plan and allocate. It always needs engine_free.
typedef struct {
    const Settings *settings;
    const Dataset *dataset;
    bool counts_confusion;
    bool averages_views; // test-time augmentation
    bool predicts;       // passes end at the outputs, with no loss
    Backend *backend;    // not needed until the plan

    Ranks *ranks;              // may be NULL, except for a run
    int64_t reserved_bytes;    // of the memory limit, by another engine
    bool tunes;                // see tuning.h
    const char *tuning_folder; // where verdicts are cached; may be NULL

    Pool pool, plan_pool;
    Model model;
    const LayerSummary *first_thawed; // NULL without `freeze`
    bool out_of_memory;               // the reason for a refusal
    Tensor *input;
    Pass **passes;
    int pass_count;
    int64_t bytes[STORAGE_COUNT]; // STORAGE_BATCH counts the loaders' buffers, which they allocate
    Memory memory;
    const void *rounded_from; // the parameters that STORAGE_HALF_PARAMETERS is a copy of, or NULL
    Tuner tuner;
    bool is_tuned;        // passes are planned through the tuner
    const char *verdicts; // of the tuner, as a checkpoint keeps them; NULL without one
    bool mid_step;        // after a failure: the weights and statistics are not those of any whole step
} Engine;

bool engine_build(Engine *engine);

// Of the products in one sample's forward pass.
double engine_forward_flops(const Engine *engine);

// Compiles every pass that a loader with this job can ask for.
bool engine_plan(Engine *engine, const LoaderJob *job);

Pass *engine_find_pass(const Engine *engine, PassKind kind);
void engine_forget_plans(Engine *engine);

int64_t engine_bytes(const Engine *engine);

// The lesser of memory_limit and what the device has.
int64_t engine_budget(const Engine *engine);
bool engine_check_fits(Engine *engine);

// Refuses what does not fit the device. Weights start as zeros. Before the plan it leaves out the arena,
// which a second call adds.
bool engine_allocate(Engine *engine);
void engine_free(Engine *engine);

// Where the weights that are validated lie: their averages, if the engine keeps any, or else themselves.
Storage engine_validated(const Engine *engine, Storage storage);

// All weights come from the host through here, so that their 16-bit copies are made again.
bool engine_write_weights(Engine *engine, void *device, const void *host, int64_t bytes);

// Queues one pass, on the engine's memory or a variation of it.
bool engine_run(Engine *engine, Pass *pass, const Memory *memory);

// Queues the passes of the loader's next batch, which is that of `step`.
bool engine_step(Engine *engine, Loader *loader, int64_t step);

// Gives every rank what rank 0 has in this storage.
bool engine_share(Engine *engine, Storage storage);

// Waits for the device, and moves its sums, and those of the other ranks, to `metrics`.
bool engine_take_metrics(Engine *engine, Metrics *metrics);

// The same after an evaluation, with counts[classes, classes] if the engine counts them. `confusion` may be
// NULL.
bool engine_take_scores(Engine *engine, Metrics *metrics, int64_t *confusion);

static inline bool engine_scales_loss(const Engine *engine) {
    return engine->backend->precision == PRECISION_FP16;
}

bool engine_read_scaler(Engine *engine, float scaler[SCALER_COUNT]);
bool engine_write_scaler(Engine *engine, const float scaler[SCALER_COUNT]);
