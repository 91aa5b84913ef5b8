// The ways to compute a convolution. Each direction of each layer takes the first that accepts its shape.
#pragma once

#include "core/ops/conv.h"
#include "kernels/cpu/prologue.h"
#include "kernels/cpu/simd/norm_map.h"
#include "kernels/cpu/simd/totals.h"

// In the backward directions `y` is its gradient, and so is whichever tensor is being computed.
typedef struct {
    float *x, *weight, *y;
    float *bias;       // added to y or x, or written with the weight gradient; may be NULL
    Epilogue epilogue; // for y going forward, for x in the data gradient
    bool accumulate;   // into the weight and bias gradients
    float *workspace;
    Totals totals;            // of the epilogue's result
    const float *norm_map;    // of a deferred norm, or NULL; only Winograd's methods are given one
    const Prologue *prologue; // that makes x going forward, or y for the weight gradient; may be NULL
} ConvOperands;

typedef struct {
    bool (*run)(const void *plan, const ConvOperands *data);
    const void *plan;
    const char *name;
    bool makes_totals, takes_prologue;
} ConvMethod;

// Leaves `method->run` NULL for a shape that it does not suit, and returns false only on an error.
typedef bool ConvPlanner(CpuCall *call, Convolution conv, ConvDirection direction, ConvMethod *method);

ConvPlanner winograd_plan, winograd_weights_plan, patches_plan, sliding_plan, depthwise_plan, direct_plan,
    direct_weights_plan;

bool winograd_suits(Convolution conv, ConvDirection direction);
