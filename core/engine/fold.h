// For inference, a batch norm after a convolution or dense layer is only a change of that one's weights.
#pragma once

#include "core/engine/engine.h"

typedef struct {
    Op linear, norm; // as they were in the model
} NormFold;

// They last as long as their engine.
typedef struct {
    NormFold *items;
    int count;
} NormFolds;

// Takes those norms out of the model, before any pass is planned. It cannot be saved afterwards.
bool fold_model(Engine *engine, NormFolds *folds);

// Makes weights that were just loaded suit that model.
bool fold_weights(Engine *engine, const NormFolds *folds);
