// One direction of one convolution, through cuDNN's graph API.
#pragma once

#include "kernels/cuda/device.h"

enum { CUDNN_ALIGNMENT = 16, MOST_DESCRIPTORS = 16 };

// A zeroed DnnPlan may be destroyed. It keeps every descriptor that its plan was made from.
typedef struct {
    cudnnBackendDescriptor_t descriptors[MOST_DESCRIPTORS], plan;
    int descriptor_count;
    int64_t workspace_bytes;
    char name[48], action[48]; // for reports and for errors
} DnnPlan;

// All three tensors have the type of `conv.x`, and must lie at multiples of CUDNN_ALIGNMENT. It takes the
// first engine in cuDNN's own ranking that is repeatable and no less exact than the device's precision.
bool dnn_plan_create(DnnPlan *plan, const Device *device, Convolution conv, ConvDirection direction);
void dnn_plan_destroy(DnnPlan *plan);

// Overwrites the one of `x`, `weight` and `y` that the direction computes.
bool dnn_plan_run(const DnnPlan *plan, const Device *device, void *x, void *weight, void *y, void *workspace);
