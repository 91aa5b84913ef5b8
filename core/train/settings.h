// The keys of a config, typed. `data` and the model's keys stay nodes, for their own modules to read.
#pragma once

#include "core/config/option.h"
#include "core/config/span.h"
#include "core/graph/backend.h"
#include "core/ops/loss.h"
#include "core/ops/update.h"

typedef struct {
    OptimizerKind type;
    double lr, weight_decay, clip_norm, momentum, betas[2], alpha, eps;
    enum { DECAY_ALL, DECAY_WEIGHTS } decay;
    bool nesterov;
} OptimizerSettings;

typedef struct {
    enum { SCHEDULE_CONSTANT, SCHEDULE_STEP, SCHEDULE_COSINE, SCHEDULE_LINEAR, SCHEDULE_ONE_CYCLE } type;
    Span warmup, every;
    double factor, min_lr;
    struct CycledMomentum {
        bool on;
        double ends[2]; // at the ends of the cycle, and at its peak
    } momentum;
} ScheduleSettings;

typedef struct {
    const char *from; // NULL for none
    const Node *skip; // a list of names, or NULL
} WeightsSettings;

typedef enum { MONITOR_LOSS, MONITOR_ACCURACY, MONITOR_RMSE, MONITOR_MAE } Monitor;

static inline bool monitor_rises(Monitor monitor) {
    return monitor == MONITOR_ACCURACY;
}

typedef struct {
    int patience; // 0 for none
    double min_delta;
    Monitor monitor;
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
    const char *name;
    int64_t seed;
    Node *data, *vars, *blocks, *model, *device;
    int threads; // 0 is auto
    Precision precision;
    int batch_size, micro_batch; // a micro_batch of 0 is auto
    int64_t memory_limit;        // 0 is auto
    int64_t epochs, steps;       // one of them is 0
    LossAttributes loss;
    OptimizerSettings optimizer;
    ScheduleSettings schedule;
    double ema; // 0 for none
    Span validate_every, rank_timeout;
    Monitor monitor;
    EarlyStop early_stop;
    CheckpointSettings checkpoint;
    ReportSettings report;
    WeightsSettings weights;
    FreezeSettings freeze;
} Settings;

extern const Option settings_options[];
extern const char *const precision_names[];

// Completes `root` into the resolved config. `data` and `model` may be absent.
bool settings_read(Node *root, Settings *settings);
