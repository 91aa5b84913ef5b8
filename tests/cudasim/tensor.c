#include "tests/cudasim/tensor.h"

#include <math.h>

typedef union {
    float value;
    uint32_t bits;
} Float;

static uint32_t bits_of(float value) {
    return (Float){.value = value}.bits;
}

static float float_from(uint32_t bits) {
    return (Float){.bits = bits}.value;
}

static uint32_t shift_to_nearest_even(uint32_t bits, int dropped) {
    return (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

static uint16_t to_bf16(float value) {
    return isnan(value) ? 0x7fff : (uint16_t)shift_to_nearest_even(bits_of(value), 16);
}

static float from_bf16(uint16_t bits) {
    return float_from((uint32_t)bits << 16);
}

enum { FP16_INFINITY = 0x7c00, FP16_SMALLEST_NORMAL = 0x400, FP16_BIAS_GAP = (127 - 15) << 23 };

static uint16_t to_fp16(float value) {
    if (isnan(value))
        return 0x7fff;
    float size = fabsf(value);
    uint32_t bits = size >= 65520     ? FP16_INFINITY
                    : size < 0x1p-14f ? (uint32_t)lrintf(size * 0x1p24f)
                                      : shift_to_nearest_even(bits_of(size) - FP16_BIAS_GAP, 13);
    return (uint16_t)(bits | (signbit(value) ? 0x8000 : 0));
}

static float from_fp16(uint16_t bits) {
    uint32_t magnitude = bits & 0x7fff;
    float size = magnitude > FP16_INFINITY          ? NAN
                 : magnitude == FP16_INFINITY       ? INFINITY
                 : magnitude < FP16_SMALLEST_NORMAL ? (float)magnitude * 0x1p-24f
                                                    : float_from((magnitude << 13) + FP16_BIAS_GAP);
    return bits & 0x8000 ? -size : size;
}

static float rounded(float value, Rounding rounding) {
    if (rounding == ROUND_NONE || isnan(value))
        return value;
    if (rounding == ROUND_FP16)
        return from_fp16(to_fp16(value));
    return float_from(shift_to_nearest_even(bits_of(value), 13) << 13);
}

size_t type_bytes(Type type) {
    return type == TYPE_FP32 ? 4 : 2;
}

const char *type_name(Type type) {
    return type == TYPE_FP32 ? "fp32" : type == TYPE_FP16 ? "fp16" : "bf16";
}

int64_t tensor_count(const Tensor *tensor) {
    return tensor->sizes[0] * tensor->sizes[1] * tensor->sizes[2] * tensor->sizes[3];
}

Span tensor_span(const Tensor *tensor) {
    int64_t extent = 1;
    for (int axis = 0; axis < RANK; axis++)
        extent += (tensor->sizes[axis] - 1) * tensor->strides[axis];
    return span_at(tensor->data, tensor_count(tensor) ? (size_t)extent * type_bytes(tensor->type) : 0);
}

Span tensor_solid_span(const Tensor *tensor) {
    Span span = tensor_span(tensor);
    return span.bytes == (size_t)tensor_count(tensor) * type_bytes(tensor->type) ? span : (Span){0};
}

// A row is a run along the last axis.
static int64_t row_offset(const Tensor *tensor, int64_t row) {
    const int64_t *sizes = tensor->sizes, *strides = tensor->strides;
    return row / sizes[2] / sizes[1] * strides[0] + row / sizes[2] % sizes[1] * strides[1] +
           row % sizes[2] * strides[2];
}

static inline float read_element(Type type, const void *data, int64_t offset) {
    if (type == TYPE_FP32)
        return ((const float *)data)[offset];
    uint16_t bits = ((const uint16_t *)data)[offset];
    return type == TYPE_FP16 ? from_fp16(bits) : from_bf16(bits);
}

static inline void write_element(Type type, void *data, int64_t offset, float value) {
    if (type == TYPE_FP32)
        ((float *)data)[offset] = value;
    else
        ((uint16_t *)data)[offset] = type == TYPE_FP16 ? to_fp16(value) : to_bf16(value);
}

float *tensor_load(const Tensor *tensor, Rounding rounding) {
    int64_t count = tensor_count(tensor), length = tensor->sizes[3], step = tensor->strides[3];
    float *values = allocate((size_t)count * sizeof *values);
    for (int64_t row = 0; row * length < count; row++) {
        int64_t offset = row_offset(tensor, row);
        for (int64_t i = 0; i < length; i++)
            values[row * length + i] = read_element(tensor->type, tensor->data, offset + i * step);
    }
    if (tensor->type == TYPE_FP32 && rounding != ROUND_NONE)
        for (int64_t i = 0; i < count; i++)
            values[i] = rounded(values[i], rounding);
    return values;
}

void tensor_store(const Tensor *tensor, const float *values, float alpha, float beta) {
    int64_t count = tensor_count(tensor), length = tensor->sizes[3], step = tensor->strides[3];
    for (int64_t row = 0; row * length < count; row++) {
        int64_t offset = row_offset(tensor, row);
        for (int64_t i = 0; i < length; i++) {
            float value = alpha * values[row * length + i];
            if (beta != 0)
                value += beta * read_element(tensor->type, tensor->data, offset + i * step);
            write_element(tensor->type, tensor->data, offset + i * step, value);
        }
    }
}
