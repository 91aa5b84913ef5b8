// A model on a device: its programs, and all the memory that they will ever need.
#pragma once

#include "core/engine/review.h"
#include "core/engine/tallies.h"
#include "core/graph/recompute.h"
#include "core/graph/tuner.h"
#include "core/loader/loader.h"
#include "core/ranks/ranks.h"

typedef enum { RECOMPUTE_OFF, RECOMPUTE_AUTO, RECOMPUTE_ALL } Recompute;

// Zero it and set the first fields, then build, plan and allocate. It always needs engine_free.
typedef struct {
    bool averages_views; // test-time augmentation
    bool predicts;       // passes end at the outputs, with no loss
    Review *review;      // gets each sample that is evaluated, in passes of up to MOST_REVIEWED; may be NULL
    Backend *backend;    // not needed until the plan

    Ranks *ranks;           // may be NULL, except for a run
    int64_t memory_limit;   // 0 for none
    int64_t reserved_bytes; // of that limit, by another engine
    Recompute recompute;
    Sharding sharding;
    bool tunes;                // see tuning.h
    const char *tuning_folder; // where verdicts are cached; may be NULL

    Network network;
    Pool pool, plan_pool;
    Shards shards;
    int64_t activation_budget;  // that training passes keep to by making some again; 0 for none
    bool keeps_to_budget;       // all of them could
    CallOrder common_orders[2]; // under SHARD_ALL, of every training pass; by whether it is frozen
    bool out_of_memory;         // the reason for a refusal
    Pass **passes;
    int pass_count;
    int64_t bytes[STORAGE_COUNT]; // STORAGE_BATCH counts the loaders' buffers, which they allocate
    Memory memory;
    const void *rounded_from; // the parameters that STORAGE_HALF_PARAMETERS is a copy of, or NULL
    Tuner tuner;
    bool is_tuned;              // passes are planned through the tuner
    const char *verdicts;       // of the tuner, as a checkpoint keeps them; NULL without one
    bool mid_step;              // after a failure: the weights and statistics are not those of any whole step
    int64_t *confusion;         // the host's copy of every head's, from the latest evaluation
    Tallies tallies;            // of the evaluation so far
    BoxTally boxes;             // likewise, of a detector's
    ClassPrecision *precisions; // from its latest; NULL for another model
} Engine;

bool engine_build(Engine *engine, const Blueprint *blueprint);

// Compiles every pass that a loader with this job can ask for.
bool engine_plan(Engine *engine, const LoaderJob *job);

// Gives the activations the device's type, and makes room for the weights in it.
void engine_choose_types(Engine *engine);

Pass *engine_find_pass(const Engine *engine, PassKind kind);
void engine_forget_plans(Engine *engine);

int64_t engine_bytes(const Engine *engine);

// The lesser of memory_limit and what the device has.
int64_t engine_budget(const Engine *engine);
static inline bool engine_fits(const Engine *engine) {
    return engine_bytes(engine) <= engine_budget(engine);
}

// Refuses what does not, with the figures.
bool engine_check_fits(Engine *engine);

// Refuses what does not fit the device. Weights start as zeros. Before the plan it leaves out the arena,
// which a second call adds.
bool engine_allocate(Engine *engine);

// Forgets the plans and gives back the arena, so that the engine can be planned and allocated for other jobs.
void engine_release_arena(Engine *engine);

// Gives back all of the device's memory. The network stays.
void engine_release_all(Engine *engine);
void engine_free(Engine *engine);

// Where the weights that are validated lie: their averages, if the engine keeps any, or else themselves.
Storage engine_validated(const Engine *engine, Storage storage);

// All weights come from the host through here, so that their 16-bit copies are made again.
bool engine_write_weights(Engine *engine, void *device, const void *host, int64_t bytes);

// Queues one pass, on the engine's memory or a variation of it.
bool engine_run(Engine *engine, Pass *pass, const Memory *memory);

// The same without a loader, on the first `bytes` of the feed's first buffer. Reading an output waits for the
// device, and frees that buffer again. `*memory` receives the addresses for doing so.
bool engine_run_fed(Engine *engine, Pass *pass, Feed *feed, int64_t bytes, Memory *memory);

// Queues the passes of the loader's next batch, which is that of `step`.
bool engine_step(Engine *engine, Loader *loader, int64_t step);

// Gives every rank what rank 0 has in this storage, unless it is sharded.
bool engine_share(Engine *engine, Storage storage);

// Waits for the device, and moves its sums, and those of the other ranks, to `sums`.
bool engine_take_sums(Engine *engine, Sums *sums);

// The same after an evaluation, with the confusion matrices, tallies and precisions, which last until the
// next one.
bool engine_take_totals(Engine *engine, Totals *totals);

bool engine_read_scaler(Engine *engine, float scaler[SCALER_COUNT]);
bool engine_write_scaler(Engine *engine, const float scaler[SCALER_COUNT]);
