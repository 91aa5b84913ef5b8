// cuDNN's descriptors. Each wraps one of the real library's, and records what execution will need.
#pragma once

#include "tests/cudasim/convolution.h"
#include "tests/cudasim/planner.h"

typedef struct {
    int64_t id, alignment;
} Binding;

typedef struct {
    Tensor tensor;
    Binding binding;
} Operand;

// Handed on from the operation to the graph, heuristic, engine, configuration and plan. A pointwise
// operation fills in only its mode and tensors.
typedef struct {
    cudnnPointwiseMode_t mode;
    Convolution convolution;
    Binding bindings[ROLES];
    Notes notes;
    int64_t workspace_bytes;
} Plan;

enum { MAX_PACK_ENTRIES = 16 };

typedef struct {
    int64_t ids[MAX_PACK_ENTRIES], id_count;
    void *pointers[MAX_PACK_ENTRIES], *workspace;
    int64_t pointer_count;
} Pack;

typedef struct {
    Object object;
    cudnnBackendDescriptorType_t type;
    cudnnBackendDescriptor_t real;
    bool finalized, has_handle;
    const char *unsimulated; // what it or a part of it uses that can be planned, but not executed
    union {
        Operand operand;
        Window window;
        Plan plan;
        Pack pack;
    };
} Descriptor;

// Fails a call for a reason of the simulator's own, which cudnnGetLastErrorString will give.
cudnnStatus_t refuse(cudnnStatus_t status, const char *reason);

// Notes down an attribute that the real library has accepted.
void record_attribute(Descriptor *descriptor, cudnnBackendAttributeName_t name,
                      cudnnBackendAttributeType_t type, int64_t count, const void *values);
