// The keys of a config, typed. `data` and the model's keys stay nodes, for their own modules to read.
#pragma once

#include "core/config/option.h"
#include "core/config/span.h"
#include "core/graph/backend.h"
#include "core/ops/loss.h"
#include "core/ops/update.h"
#include "core/train/dataset.h"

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

#define HUB_PREFIX "hf:"

typedef struct {
    const char *from; // a path, or HUB_PREFIX and a model's name; NULL for none
    const Node *skip; // a list of names, or NULL
} WeightsSettings;

// What the model gives: a class, numbers, a class for each pixel, or the next token at each step.

typedef enum {
    MONITOR_LOSS,
    MONITOR_ACCURACY,
    MONITOR_RMSE,
    MONITOR_MAE,
    MONITOR_PERPLEXITY,
    MONITOR_MIOU,
    MONITOR_COUNT
} Monitor;

extern const char *const monitor_names[MONITOR_COUNT + 1]; // val_loss, ...

static inline bool monitor_rises(Monitor monitor) {
    return monitor == MONITOR_ACCURACY || monitor == MONITOR_MIOU;
}

static inline bool task_has(Task task, Monitor monitor) {
    static const Task owners[] = {[MONITOR_RMSE] = TASK_NUMBERS, TASK_NUMBERS, TASK_TOKENS, TASK_PIXELS};
    return monitor == MONITOR_LOSS ||
           (monitor == MONITOR_ACCURACY ? task != TASK_NUMBERS : task == owners[monitor]);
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
    enum { TUNE_AUTO, TUNE_OFF } tune;
    int batch_size, micro_batch; // a micro_batch of 0 is auto
    int64_t memory_limit;        // 0 is auto
    int64_t epochs, steps;       // one of them is 0
    LossAttributes loss;
    Task task; // set by settings_set_task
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

// Settles the task from the loss and from `usual`, the data's own, and refuses what that has no use for.
bool settings_set_task(const Node *root, Settings *settings, Task usual);
