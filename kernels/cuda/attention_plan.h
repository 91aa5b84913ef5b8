// cuDNN's fused attention, behind an interface in C. NVIDIA's frontend is slow to compile, so the file that
// includes it sees none of the project's headers that often change.
#pragma once

#include <cudnn.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "core/base/error.h"

typedef enum { FUSED_EVALUATION, FUSED_FORWARD, FUSED_BACKWARD } FusedPass;

// Without gaps, so that two can be compared as bytes.
typedef struct {
    FusedPass pass;
    cudnnDataType_t type; // of 16 bits
    int samples, time, heads, head_size;
    int causal, has_lengths;
} FusedAttention;

// Laid out as in core/ops/attention.h. Those that the pass does not use are ignored.
typedef struct {
    void *qkv, *y, *saved, *lengths, *dy, *dqkv;
    void *workspace;
} FusedOperands;

typedef struct AttentionPlan AttentionPlan;

// These are weak, and so NULL in a plug-in that was built without the frontend.

// Compiles kernels for the current device. Returns NULL with the error set.
__attribute__((weak)) AttentionPlan *attention_plan_create(const FusedAttention *problem,
                                                           cudnnHandle_t handle, int64_t *workspace_bytes);
__attribute__((weak)) void attention_plan_destroy(AttentionPlan *plan);

// Leaves the results' padded steps undefined. Those of the inputs count for nothing, but must be finite.
__attribute__((weak)) bool attention_plan_run(const AttentionPlan *plan, cudnnHandle_t handle,
                                              const FusedOperands *operands);

#ifdef __cplusplus
}
#endif
