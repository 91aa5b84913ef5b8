#include "core/ops/onnx.h"

// The count at its end keeps a name apart from all others, and from those of parameters.
static const char *new_name(Onnx *onnx, const char *kind) {
    const char *name = pool_format(onnx->pool, "%s/%s_%d", onnx->layer, kind, ++onnx->name_count);
    onnx->graph->broken |= !name;
    return name ? name : "";
}

const char *onnx_node(Onnx *onnx, const OnnxNode *node) {
    NamedNode named = {*node, new_name(onnx, node->type)};
    onnx->graph->broken |= !POOL_APPEND(onnx->pool, onnx->nodes, onnx->node_count, named);
    return named.name;
}

Message onnx_tensor_header(Pool *pool, const char *name, int type, Shape shape) {
    Message tensor = {pool};
    for (int axis = 0; axis < shape.rank; axis++)
        message_integer(&tensor, TENSOR_DIMS, shape.dims[axis]);
    message_integer(&tensor, TENSOR_TYPE, type);
    message_text(&tensor, TENSOR_NAME, name);
    return tensor;
}

static const char *add_constant(Onnx *onnx, int type, Shape shape, const void *values, int64_t bytes_each) {
    const char *name = new_name(onnx, "constant");
    Message tensor = onnx_tensor_header(onnx->pool, name, type, shape);
    message_bytes(&tensor, TENSOR_RAW_DATA, values, shape_count(shape) * bytes_each);
    message_nest(onnx->graph, GRAPH_INITIALIZER, &tensor);
    return name;
}

const char *onnx_floats(Onnx *onnx, Shape shape, const float *values) {
    return add_constant(onnx, ONNX_TYPE_FLOAT, shape, values, sizeof *values);
}

const char *onnx_filled(Onnx *onnx, Shape shape, float value) {
    float *values = POOL_NEW(onnx->pool, float, shape_count(shape));
    onnx->graph->broken |= !values;
    for (int64_t i = 0; values && i < shape_count(shape); i++)
        values[i] = value;
    return values ? onnx_floats(onnx, shape, values) : "";
}

const char *onnx_number(Onnx *onnx, double value) {
    return onnx_floats(onnx, (Shape){0}, &(float){(float)value});
}

const char *onnx_integers(Onnx *onnx, Shape shape, const int64_t *values) {
    return add_constant(onnx, ONNX_TYPE_INT64, shape, values, sizeof *values);
}

const char *onnx_integer(Onnx *onnx, int64_t value) {
    return onnx_integers(onnx, (Shape){0}, &value);
}

const char *onnx_cast(Onnx *onnx, const char *name, DType dtype) {
    int type = dtype == DTYPE_I64 ? ONNX_TYPE_INT64 : dtype == DTYPE_I32 ? ONNX_TYPE_INT32 : ONNX_TYPE_FLOAT;
    return ONNX_NODE(onnx, "Cast", {name}, {ONNX_INT("to", type)});
}

const char *onnx_slice(Onnx *onnx, const char *name, int64_t axis, int64_t begin, int64_t end) {
    const char *first = ONNX_LIST(onnx, begin), *after = ONNX_LIST(onnx, end);
    return ONNX_NODE(onnx, "Slice", {name, first, after, ONNX_LIST(onnx, axis)});
}

const char *onnx_present(Onnx *onnx) {
    if (!onnx->present)
        onnx->present = ONNX_NODE(onnx, "GreaterOrEqual", {onnx->tokens, onnx_integer(onnx, 0)});
    return onnx->present;
}

const char *onnx_lengths(Onnx *onnx) {
    if (!onnx->lengths) {
        const char *ones = onnx_cast(onnx, onnx_present(onnx), DTYPE_I64);
        onnx->lengths = ONNX_NODE(onnx, "ReduceSum", {ones, ONNX_LIST(onnx, 1)}, {ONNX_INT("keepdims", 0)});
    }
    return onnx->lengths;
}

OnnxValue onnx_held(Onnx *onnx, const Tensor *tensor) {
    return onnx->values[tensor->id];
}

OnnxValue onnx_usual(const Tensor *tensor, const char *name) {
    OnnxValue value = {name, shape_in_pytorch(tensor->shape), tensor->shape.rank == 4};
    value.shape.dims[0] = 0;
    return value;
}

OnnxValue onnx_rows(const Tensor *tensor, const char *name) {
    return (OnnxValue){name, DIMS(tensor_rows(tensor) > 1 ? -1 : 0, tensor_width(tensor))};
}

bool onnx_has_varying_time(const Onnx *onnx, const Tensor *tensor, Shape shape) {
    return tensor->follows_tokens && shape.rank == 3 && shape.dims[0] == 0 && shape.dims[1] == onnx->time;
}

// In a Reshape, 0 keeps an axis and -1 works it out.
static OnnxValue reshaped(Onnx *onnx, const Tensor *tensor, OnnxValue value, Shape shape) {
    if (shape_equal(value.shape, shape))
        return value;
    int64_t dims[MAX_RANK] = {value.shape.dims[0] || shape.dims[0] ? -1 : 0};
    for (int axis = 1; axis < shape.rank; axis++)
        dims[axis] = shape.dims[axis];
    const char *sizes = NULL;
    if (onnx_has_varying_time(onnx, tensor, shape)) {
        const char *batch_and_time = ONNX_NODE(onnx, "Shape", {onnx->tokens});
        sizes = ONNX_NODE(onnx, "Concat", {batch_and_time, ONNX_LIST(onnx, dims[2])}, {ONNX_INT("axis", 0)});
    } else {
        sizes = onnx_integers(onnx, (Shape)DIMS(shape.rank), dims);
    }
    return (OnnxValue){ONNX_NODE(onnx, "Reshape", {value.name, sizes}), shape};
}

const char *onnx_in_form(Onnx *onnx, const Tensor *tensor, OnnxValue wanted) {
    OnnxValue value = onnx_held(onnx, tensor);
    int channels = tensor_width(tensor), places = (int)tensor_rows(tensor);
    // A reshape would do for a lone channel or place, but not where it would have to know the time.
    const bool moves = (channels > 1 && places > 1) || tensor->follows_tokens;
    if (value.channels_first != wanted.channels_first && moves) {
        int rows = value.channels_first ? channels : places, columns = channels * places / rows;
        const char *matrix = reshaped(onnx, tensor, value, (Shape)DIMS(0, rows, columns)).name;
        value = (OnnxValue){ONNX_NODE(onnx, "Transpose", {matrix}, {ONNX_INTS("perm", 0, 2, 1)}),
                            DIMS(0, columns, rows)};
    }
    return reshaped(onnx, tensor, value, wanted.shape).name;
}

const char *onnx_input(Onnx *onnx, const Tensor *tensor) {
    return !tensor                            ? NULL
           : tensor->storage == STORAGE_ARENA ? onnx_in_form(onnx, tensor, onnx_usual(tensor, NULL))
                                              : onnx_held(onnx, tensor).name;
}
