// The keys of a config, typed. `data` and the model's keys stay nodes, for their own modules to read.
#pragma once

#include "core/engine/engine.h"

#define HUB_PREFIX "hf:"

typedef struct {
    const char *from; // a path, or HUB_PREFIX and a model's name; NULL for none
    const Node *skip; // a list of names, or NULL
} WeightsSettings;

typedef struct {
    int patience; // 0 for none
    double min_delta;
    const Node *monitor;
} EarlyStop;

typedef struct {
    const Node *until; // NULL for none
    int epochs;        // 0 is for good
} FreezeSettings;

typedef struct {
    Span every;
    Node *validate; // auto, off or a device
    int samples;
} ReportSettings;

typedef struct {
    Span every;
} CheckpointSettings;

typedef struct {
    int count; // 0 for none
    int only;  // the one that this run trains, from 1; 0 for all
} FoldSettings;

enum { EPOCHS_AUTO = -1 };

typedef struct {
    const char *name;
    int64_t seed;
    Node *data, *vars, *blocks, *model, *device;
    int threads; // 0 is auto
    Precision precision;
    enum { TUNE_AUTO, TUNE_OFF } tune;
    int batch_size, micro_batch; // a micro_batch of 0 is auto
    int64_t memory_limit;        // 0 is auto
    Recompute recompute;
    Sharding shard;
    int64_t epochs, steps; // with `steps`, `epochs` is 0
    LossSettings loss;
    Node *outputs;
    Heads heads; // from those two
    OptimizerSettings optimizer;
    ScheduleSettings schedule;
    double ema; // 0 for none
    Span validate_every, rank_timeout;
    const Node *monitor;
    EarlyStop early_stop;
    CheckpointSettings checkpoint;
    ReportSettings report;
    WeightsSettings weights;
    FreezeSettings freeze;
    FoldSettings folds;
} Settings;

extern const Option settings_options[];

// Completes `root` into the resolved config. `data` and `model` may be absent.
bool settings_read(Node *root, Settings *settings);
