// Convolutions through cuDNN's graph API, as a backend would make them.
#pragma once

#include "tests/cudasim/self-test/cases.h"

#include <cudnn.h>

// Also the tensors' ids. A direction is named by the tensor that it writes.
typedef enum { Y, X, W, TENSORS } Which;
enum { BIAS = TENSORS, PRODUCT, SUM }; // the last two are virtual

// What follows a forward convolution in its graph.
typedef enum { NOTHING, ADD_BIAS, ADD_BIAS_THEN_RELU, ADD_BIAS_THEN_CLIP } Epilogue;

typedef struct {
    int64_t sizes[TENSORS][4]; // N,C,H,W and K,C,R,S; stored with the channels last
    int64_t strides[2], dilations[2], before[2], after[2];
    cudnnDataType_t type;
    Which output;
    Epilogue epilogue;
    float alpha, beta;
    int64_t alignment;
    uint32_t notes_wanted, notes_refused; // bits
    bool wants_workspace;
} Problem;

// The first configuration that suits and finalizes, or NULL. Lasts until release_descriptors.
cudnnBackendDescriptor_t plan_for(cudnnHandle_t handle, const Problem *problem);

int64_t workspace_bytes_of(cudnnBackendDescriptor_t plan);
cudnnStatus_t execute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, int count, const int64_t *ids,
                      void *const *pointers, void *workspace);
void release_descriptors(void);
