// The op list of one pass: input, model, loss and, for training, gradients and the update.
#pragma once

#include "core/train/engine.h"

// STORAGE_METRICS starts with the sums.
enum { SCALER_OFFSET = TENSOR_ALIGNMENT, CONFUSION_OFFSET = 2 * TENSOR_ALIGNMENT };

static inline int64_t confusion_bytes(const Engine *engine) {
    int64_t classes = engine->dataset->preprocessing.classes.count;
    return engine->counts_confusion ? classes * classes * (int64_t)sizeof(int64_t) : 0;
}

// STORAGE_CONSTANTS: [2, C] scalings for inputs that are bytes and floats, then [2, targets] for the targets.
typedef enum { SCALING_BYTES, SCALING_FLOATS, SCALING_TARGETS } Scaling;

static inline int64_t scaling_offset(const Engine *engine, Scaling scaling) {
    return scaling * round_up(2 * (int64_t)sizeof(float) * tensor_width(engine->input), TENSOR_ALIGNMENT);
}

bool pass_build(const Engine *engine, Pass *pass, PassLayout layout);

// The input and the model on one view of it, of which 0 is the plain one. Returns the outputs.
Tensor *pass_add_model(const Engine *engine, Pass *pass, PassLayout layout, int view);

static inline bool starts_frozen(const Engine *engine, const Tensor *parameter) {
    return engine->first_thawed &&
           parameter->offset < engine->first_thawed->values_before * (int64_t)sizeof(float);
}

static inline bool pass_trains(const Engine *engine, PassKind kind, const Tensor *tensor) {
    return tensor->trainable && !(kind.frozen && starts_frozen(engine, tensor));
}

// Some of a storage's floats.
static inline Tensor *flat_tensor(Graph *graph, Storage storage, Range values) {
    return graph_tensor(graph, (Tensor){DIMS((int)(values.end - values.begin)), .storage = storage,
                                        .offset = values.begin * (int64_t)sizeof(float)});
}
