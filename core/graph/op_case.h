// An op with values for its tensors, held in double precision: the material of op checks and gradient
// checks. Each of an op type's samples gives several cases.
#pragma once

#include "core/graph/backend.h"
#include "core/graph/graph.h"

typedef enum {
    CASE_FORWARD,
    CASE_FORWARD_FUSED,       // with an addend and an activation
    CASE_BACKWARD,            // every gradient
    CASE_BACKWARD_FUSED,      // with an addend and a gate, accumulating
    CASE_BACKWARD_PARAMETERS, // as for a first layer; those of a product have the activations' type
    CASE_BACKWARD_INPUT,      // as for a fixed layer
    CASE_VARIANTS,
} CaseVariant;

typedef struct {
    Op op;         // its type is NULL where the variant does not apply to the sample
    Operands data; // laid out for the reference kernel: float tensors are arrays of double
} OpCase;

extern const StepValues op_case_step;

// How far a right kernel's result may be off, as a share of the tensor's largest value.
double op_tolerance(const OpType *type, const Tensor *tensor, Precision precision);

// All memory goes to the graph's pool. Values depend on the sample alone, so its variants share inputs.
// Tensors that stand for parameters are in STORAGE_PARAMETERS, and the others are of type `activations`.
bool op_case_build(Graph *graph, const OpType *type, int sample, CaseVariant variant, DType activations,
                   OpCase *out);

// Runs the reference kernel, then the accumulation and the epilogue.
bool op_case_run_reference(Pool *pool, const OpCase *test);

// Values of a tensor in the reference layout.
double reference_get(const Tensor *tensor, const void *values, int64_t index);
