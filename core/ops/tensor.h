// A tensor describes an array and where it lies; it never holds the values.
#pragma once

#include "core/base/number.h"
#include "core/base/text.h"

typedef enum { DTYPE_F32, DTYPE_BF16, DTYPE_F16, DTYPE_F64, DTYPE_U8, DTYPE_I32, DTYPE_I64 } DType;

enum { MAX_RANK = 4 };

// Activations are [N, features], [N, time, features] or [N, H, W, C]. Rank 0 means absent.
typedef struct {
    int rank;
    int dims[MAX_RANK];
    bool is_1d; // the weight [filters, 1, kernel, C] of what PyTorch calls a Conv1d
} Shape;

// An initialiser for a Shape: DIMS(8, 32, 32, 3).
#define DIMS(...)                                     \
    {                                                 \
        sizeof((int[]){__VA_ARGS__}) / sizeof(int), { \
            __VA_ARGS__                               \
        }                                             \
    }

// The regions of device memory. A program holds only offsets into them, so it can run on any copy.
typedef enum {
    STORAGE_ARENA,      // activations and workspaces, placed by the memory plan
    STORAGE_BATCH,      // StepValues, inputs and targets, as the loader wrote them
    STORAGE_PARAMETERS, // flat, with zeros between them; the next five have each value at the same index
    STORAGE_GRADIENTS,
    STORAGE_FIRST_MOMENT,
    STORAGE_SECOND_MOMENT,
    STORAGE_HALF_PARAMETERS,    // rounded to the activations' 16 bits, for products; the update keeps them so
    STORAGE_HALF_GRADIENTS,     // of the parameters with `half_gradient`; all others are zero here
    STORAGE_STATISTICS,         // running means and variances
    STORAGE_AVERAGE_PARAMETERS, // with `ema`; these two stand in for the others while validating
    STORAGE_AVERAGE_STATISTICS,
    STORAGE_CARRIED,   // what a stateful layer hands from one window of a stream to the next
    STORAGE_CONSTANTS, // normalisation of inputs and targets
    STORAGE_METRICS,
    STORAGE_PARTS, // the sums and gradients of each part of a pass but the first
    STORAGE_COUNT,
} Storage;

typedef struct Tensor Tensor;
struct Tensor {
    Shape shape;
    DType dtype;
    bool trainable; // a parameter whose gradient is wanted
    Storage storage;
    int64_t offset;      // in bytes
    Tensor *viewed;      // the tensor whose memory this one shares, if any
    int64_t within;      // and the bytes from the start of that one
    int id;              // its place in its graph
    int readers;         // the inputs of ops, and the outputs of the graph, that use its memory
    bool half_gradient;  // a parameter whose gradient stays in the 16 bits of the product that makes it
    bool follows_tokens; // in a model: its steps are the tokens', which each pass has its own number of
    bool has_members;    // in a model: they are the members of an ensemble
};

static inline bool dtype_is_half(DType dtype) {
    return dtype == DTYPE_BF16 || dtype == DTYPE_F16;
}

static inline bool dtype_is_integer(DType dtype) {
    return dtype >= DTYPE_U8;
}

static inline int dtype_bytes(DType dtype) {
    return dtype == DTYPE_U8                          ? 1
           : dtype_is_half(dtype)                     ? 2
           : dtype == DTYPE_F64 || dtype == DTYPE_I64 ? 8
                                                      : 4;
}

static inline int64_t shape_count(Shape shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= shape.dims[axis];
    return count;
}

static inline int64_t tensor_count(const Tensor *tensor) {
    return shape_count(tensor->shape);
}

static inline int64_t tensor_bytes(const Tensor *tensor) {
    return tensor_count(tensor) * dtype_bytes(tensor->dtype);
}

// Most ops see a tensor as [rows, width], where the width is the last axis.
static inline int tensor_width(const Tensor *tensor) {
    return tensor->shape.dims[tensor->shape.rank - 1];
}

static inline int64_t tensor_rows(const Tensor *tensor) {
    return tensor_count(tensor) / tensor_width(tensor);
}

// A new activation with the same shape and type.
static inline Tensor tensor_like(const Tensor *tensor) {
    Tensor like = {.shape = tensor->shape, .dtype = tensor->dtype};
    return like;
}

static inline Tensor *tensor_owner(Tensor *tensor) {
    return tensor->viewed ? tensor->viewed : tensor;
}

// The same values of an F32 storage, in its 16-bit twin.
static inline Tensor tensor_in_half(const Tensor *tensor, DType dtype) {
    Tensor twin = {.shape = tensor->shape,
                   .dtype = dtype,
                   .storage = tensor->storage == STORAGE_PARAMETERS ? STORAGE_HALF_PARAMETERS
                                                                    : STORAGE_HALF_GRADIENTS,
                   .offset = tensor->offset / 2};
    return twin;
}

// The rows that a weight has room for. Tensor cores want a multiple of 8, and a long side gains from 64. The
// very smallest products gain nothing.
static inline int64_t padded_rows(int64_t rows) {
    return rows < 8 ? rows : round_up(rows, rows < 1024 ? 8 : 64);
}

// How a float tensor's values are stored on a device; 0 bytes for any other tensor.
NumberType float_type_of(const Tensor *tensor);

bool shape_equal(Shape a, Shape b);

// Refuses a shape of 2^31 elements or more.
bool shape_check_size(Shape shape);

// Images and convolution weights have their channels second in PyTorch, in checkpoints and in ONNX.
Shape shape_in_pytorch(Shape shape);

// One sample as users know it: without the batch axis and, for an image, in PyTorch's order of C, H, W.
Shape shape_of_sample(Shape batch);

ShortText format_shape(Shape shape); // 3x32x32

static inline ShortText format_sample(Shape batch) {
    return format_shape(shape_of_sample(batch));
}
