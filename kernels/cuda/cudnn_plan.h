// One direction of one convolution, through cuDNN's graph API.
#pragma once

#include "kernels/cuda/device.h"

enum { CUDNN_ALIGNMENT = 16, MOST_DESCRIPTORS = 24 };

// The roles of a convolution's tensors, or of their gradients.
enum { DNN_X, DNN_WEIGHT, DNN_Y, DNN_BIAS, DNN_ROLES };

typedef struct {
    const Window *window;
    ConvDirection direction;
    Shape shapes[DNN_BIAS];
    DType dtype;             // of every tensor, the bias too
    bool has_bias, has_relu; // after a forward convolution; the second needs the first
} DnnProblem;

// A zeroed DnnPlan may be destroyed. It keeps every descriptor that its plan was made from.
typedef struct {
    cudnnBackendDescriptor_t descriptors[MOST_DESCRIPTORS], plan;
    int descriptor_count, roles;
    int64_t workspace_bytes;
    int engine;
} DnnPlan;

// cuDNN ranks its engines for a problem. Only those count that are repeatable, and no less exact than the
// device's precision.
typedef struct {
    int first;            // the place in the ranking that the search starts from
    int skipped;          // how many suitable engines it then passes over
    bool on_tensor_cores; // no others are suitable
} DnnChoice;

// The first engine that can be planned at all.
bool dnn_plan_any(DnnPlan *plan, const Device *device, const DnnProblem *problem);

// That very engine, or a failure.
bool dnn_plan_chosen(DnnPlan *plan, const Device *device, const DnnProblem *problem, DnnChoice choice);

void dnn_plan_destroy(DnnPlan *plan);

// Overwrites the tensor that the direction computes. All must lie at multiples of CUDNN_ALIGNMENT.
bool dnn_plan_run(const DnnPlan *plan, const CudaCall *call, void *const tensors[DNN_ROLES], void *workspace);
