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
    bool is_virtual, by_value, is_integer; // an integer is recorded as a float, which has its size
} Operand;

enum { PORT_A, PORT_B, PORT_CHOICE, PORT_ROWS, PORT_DEPTH, PORT_OUT, PORTS };

// An operation as the interpreter sees it.
typedef struct {
    const Operand *ports[PORTS];
    int mode, axis;
} Node;

// Handed on from the operation to the graph, heuristic, engine, configuration and plan. A pointwise
// operation fills in only its tensors.
typedef struct {
    const struct Descriptor *const *operations;
    Convolution convolution;
    Binding bindings[ROLES];
    Notes notes;
    int64_t workspace_bytes;
} Plan;

enum { MAX_PACK_ENTRIES = 32, WORKSPACE_ALIGNMENT = 16 };

typedef struct {
    int64_t ids[MAX_PACK_ENTRIES], id_count;
    void *pointers[MAX_PACK_ENTRIES], *workspace;
    int64_t pointer_count;
} Pack;

// NULL unless the pack has the id exactly once.
void *pack_pointer(const Pack *pack, int64_t id);

typedef struct Descriptor {
    Object object;
    cudnnBackendDescriptorType_t type;
    cudnnBackendDescriptor_t real;
    bool finalized, has_handle;
    const char *unsimulated; // what it or a part of it uses that can be planned, but not executed
    Node node;
    union {
        Operand operand;
        Window window;
        Plan plan;
        Pack pack;
    };
} Descriptor;

static inline bool is_compiled_at_run_time(const Plan *plan) {
    return plan->notes.behaviour >> CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION & 1;
}

// Fails a call for a reason of the simulator's own, which cudnnGetLastErrorString will give.
cudnnStatus_t refuse(cudnnStatus_t status, const char *reason);

// Notes down an attribute that the real library has accepted.
void record_attribute(Descriptor *descriptor, cudnnBackendAttributeName_t name,
                      cudnnBackendAttributeType_t type, int64_t count, const void *values);
