// The device's part of augmentation: the ops between an image as the loader wrote it and the model.
#pragma once

#include "core/engine/network.h"
#include "core/loader/loader_job.h"

typedef struct {
    const Network *network;
    const PassLayout *layout;
    const Field *field; // as it is loaded
    int input;          // its place in the schema
    int samples;
    DType dtype; // of the result
} TrainingImages;

// Returns them as [N, H, W, C], augmented and normalised.
Tensor *add_training_images(Graph *graph, TrainingImages images);
