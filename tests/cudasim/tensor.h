// Strided arrays in device memory, and their passage to and from the dense floats that are computed on.
#pragma once

#include "tests/cudasim/work.h"

typedef enum { TYPE_FP32, TYPE_FP16, TYPE_BF16 } Type;

// What the hardware does to fp32 inputs before it multiplies them.
typedef enum { ROUND_NONE, ROUND_TF32, ROUND_FP16 } Rounding;

enum { RANK = 4 };

typedef struct {
    Type type;
    int64_t sizes[RANK], strides[RANK]; // in elements; the dense form varies the last axis fastest
    void *data;
} Tensor;

size_t type_bytes(Type type);
const char *type_name(Type type);

int64_t tensor_count(const Tensor *tensor);
Span tensor_span(const Tensor *tensor);

// The span if the tensor fills it, and otherwise nothing: its gaps may belong to someone else.
Span tensor_solid_span(const Tensor *tensor);

// The caller frees the result.
float *tensor_load(const Tensor *tensor, Rounding rounding);

// tensor = alpha * values + beta * tensor, without reading the tensor if beta is 0.
void tensor_store(const Tensor *tensor, const float *values, float alpha, float beta);
