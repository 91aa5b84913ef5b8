// What an op needs to write itself as ONNX nodes. A failed allocation is remembered and reported at the end,
// so nothing here needs a check.
#pragma once

#include "core/base/protobuf.h"
#include "core/ops/onnx_fields.h"
#include "core/ops/tensor.h"

enum { ONNX_OPSET = 17 };

typedef struct Onnx Onnx;

// A tensor's values as the file has them. Reshapes and transposes are put off until a node needs another
// form, and most never happen: flattening an NCHW image moves nothing.
typedef struct {
    const char *name;
    Shape shape;         // in the file; the batch axis is 0, or -1 where it has absorbed other axes
    bool channels_first; // the values lie in the order [N, C, places] rather than our [N, places, C]
} OnnxValue;

typedef struct {
    const char *name;
    enum { ONNX_KIND_FLOAT = 1, ONNX_KIND_INT = 2, ONNX_KIND_TEXT = 3, ONNX_KIND_INTS = 7 } kind;
    Shape ints;
    float real;
    const char *text;
} OnnxAttribute;

#define ONNX_FLOAT(key, value) ((OnnxAttribute){key, ONNX_KIND_FLOAT, .real = (value)})
#define ONNX_INT(key, value) ((OnnxAttribute){key, ONNX_KIND_INT, DIMS(value)})
#define ONNX_TEXT(key, value) ((OnnxAttribute){key, ONNX_KIND_TEXT, .text = (value)})
#define ONNX_INTS(key, ...) ((OnnxAttribute){key, ONNX_KIND_INTS, DIMS(__VA_ARGS__)})

typedef struct {
    const char *type;
    const char *inputs[5]; // up to the first NULL; "" leaves one out
    OnnxAttribute attributes[6];
} OnnxNode;

// These add to the file, and return the name of the result.
const char *onnx_node(Onnx *onnx, const OnnxNode *node);
const char *onnx_floats(Onnx *onnx, Shape shape, const float *values); // rank 0 is one number
const char *onnx_filled(Onnx *onnx, Shape shape, float value);
const char *onnx_number(Onnx *onnx, double value);
const char *onnx_integers(Onnx *onnx, Shape shape, const int64_t *values);
const char *onnx_integer(Onnx *onnx, int64_t value);
const char *onnx_cast(Onnx *onnx, const char *name, DType dtype); // to F32, I32 or I64
const char *onnx_slice(Onnx *onnx, const char *name, int64_t axis, int64_t begin, int64_t end);

// An int64 vector, as nodes want their axes and sizes.
#define ONNX_LIST(onnx, ...) \
    onnx_integers(onnx, (Shape)DIMS(COUNT_OF(((int64_t[]){__VA_ARGS__}))), (int64_t[]){__VA_ARGS__})

#define ONNX_NODE(onnx, ...) onnx_node(onnx, &(OnnxNode){__VA_ARGS__})

// For a model of tokens, whose time axis may be shorter than its tensors' shapes say.
const char *onnx_present(Onnx *onnx); // bool [N, time]: the steps that are not padding
const char *onnx_lengths(Onnx *onnx); // int64 [N]

// An activation in whichever form it has.
OnnxValue onnx_held(Onnx *onnx, const Tensor *tensor);

// An activation in the form of `wanted`, whose name is ignored.
const char *onnx_in_form(Onnx *onnx, const Tensor *tensor, OnnxValue wanted);

// The usual form has images in NCHW, and all else as we do.
OnnxValue onnx_usual(const Tensor *tensor, const char *name);

// The form [rows, width], for nodes that want the last axis to be the second.
OnnxValue onnx_rows(const Tensor *tensor, const char *name);

// An activation in its usual form, a parameter in PyTorch's layout, or NULL for NULL.
const char *onnx_input(Onnx *onnx, const Tensor *tensor);

// Where the channels are in the usual form.
static inline int onnx_channel_axis(const Tensor *tensor) {
    return tensor->shape.rank == 3 ? 2 : 1;
}

// The rest is for the code that writes out what the ops have added.

typedef struct {
    OnnxNode node;
    const char *name; // and that of its output
} NamedNode;

struct Onnx {
    Pool *pool;
    Message *graph;    // marked as broken by any failure
    OnnxValue *values; // by tensor id
    NamedNode *nodes;
    int node_count, name_count;
    const char *layer;
    const char *tokens;            // the input that is tokens, if any
    int time;                      // the longest, where the input is tokens
    const char *present, *lengths; // made when first needed
};

// The fields of an initializer that come before its data.
Message onnx_tensor_header(Pool *pool, const char *name, int type, Shape shape);

// Whether a tensor's shape in the file has the time axis of the input, which each call may choose.
bool onnx_has_varying_time(const Onnx *onnx, const Tensor *tensor, Shape shape);
