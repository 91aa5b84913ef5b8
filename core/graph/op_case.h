// An op with values for its tensors, held in double precision: the material of op checks and gradient
// checks. Each of an op type's samples gives several cases.
#pragma once

#include "core/graph/graph.h"

typedef enum {
    CASE_FORWARD,
    CASE_FORWARD_FUSED,       // with an addend and an activation
    CASE_BACKWARD,            // every gradient
    CASE_BACKWARD_FUSED,      // with an addend and a gate, accumulating
    CASE_BACKWARD_PARAMETERS, // as for a first layer
    CASE_BACKWARD_INPUT,      // as for a fixed layer
    CASE_VARIANTS,
} CaseVariant;

typedef struct {
    Op op;         // its type is NULL where the variant does not apply to the sample
    Operands data; // laid out for the reference kernel: F32 tensors are arrays of double
} OpCase;

// All memory goes to the graph's pool. Values depend on the sample alone, so its variants share inputs.
bool op_case_build(Graph *graph, const OpType *type, int sample, CaseVariant variant, OpCase *out);

// Runs the reference kernel, then the accumulation and the epilogue.
bool op_case_run_reference(Pool *pool, const OpCase *test);

// Values of a tensor in the reference layout.
double reference_get(const Tensor *tensor, const void *values, int64_t index);
