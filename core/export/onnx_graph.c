#include "core/export/onnx_graph.h"

#include "core/export/onnx_fields.h"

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
    int time;                      // the longest, where the input is tokens
    const char *present, *lengths; // made when first needed
};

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

const char *onnx_present(Onnx *onnx) {
    if (!onnx->present)
        onnx->present = ONNX_NODE(onnx, "GreaterOrEqual", {"input", onnx_integer(onnx, 0)});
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

static bool has_varying_time(const Onnx *onnx, Shape shape) {
    return shape.rank == 3 && shape.dims[0] == 0 && shape.dims[1] == onnx->time;
}

// In a Reshape, 0 keeps an axis and -1 works it out.
static OnnxValue reshaped(Onnx *onnx, OnnxValue value, Shape shape) {
    if (shape_equal(value.shape, shape))
        return value;
    int64_t dims[MAX_RANK] = {value.shape.dims[0] || shape.dims[0] ? -1 : 0};
    for (int axis = 1; axis < shape.rank; axis++)
        dims[axis] = shape.dims[axis];
    const char *sizes = NULL;
    if (has_varying_time(onnx, shape)) {
        const char *batch_and_time = ONNX_NODE(onnx, "Shape", {"input"});
        sizes = ONNX_NODE(onnx, "Concat", {batch_and_time, ONNX_LIST(onnx, dims[2])}, {ONNX_INT("axis", 0)});
    } else {
        sizes = onnx_integers(onnx, (Shape)DIMS(shape.rank), dims);
    }
    return (OnnxValue){ONNX_NODE(onnx, "Reshape", {value.name, sizes}), shape};
}

const char *onnx_in_form(Onnx *onnx, const Tensor *tensor, OnnxValue wanted) {
    OnnxValue value = onnx_held(onnx, tensor);
    int channels = tensor_width(tensor), places = (int)tensor_rows(tensor);
    if (value.channels_first != wanted.channels_first && channels > 1 && places > 1) {
        int rows = value.channels_first ? channels : places, columns = channels * places / rows;
        const char *matrix = reshaped(onnx, value, (Shape)DIMS(0, rows, columns)).name;
        value = (OnnxValue){ONNX_NODE(onnx, "Transpose", {matrix}, {ONNX_INTS("perm", 0, 2, 1)}),
                            DIMS(0, columns, rows)};
    }
    return reshaped(onnx, value, wanted.shape).name;
}

const char *onnx_input(Onnx *onnx, const Tensor *tensor) {
    return !tensor                            ? NULL
           : tensor->storage == STORAGE_ARENA ? onnx_in_form(onnx, tensor, onnx_usual(tensor, NULL))
                                              : onnx_held(onnx, tensor).name;
}

static void write_attribute(Message *node, const OnnxAttribute *attribute) {
    Message fields = {node->pool};
    message_text(&fields, ATTRIBUTE_NAME, attribute->name);
    if (attribute->kind == ONNX_KIND_FLOAT)
        message_float(&fields, ATTRIBUTE_FLOAT, attribute->real);
    if (attribute->kind == ONNX_KIND_TEXT)
        message_text(&fields, ATTRIBUTE_TEXT, attribute->text);
    for (int i = 0; i < attribute->ints.rank; i++)
        message_integer(&fields, attribute->kind == ONNX_KIND_INT ? ATTRIBUTE_INT : ATTRIBUTE_INTS,
                        attribute->ints.dims[i]);
    message_integer(&fields, ATTRIBUTE_KIND, attribute->kind);
    message_nest(node, NODE_ATTRIBUTE, &fields);
}

static void write_node(Message *graph, const NamedNode *named, const char *output) {
    const OnnxNode *node = &named->node;
    Message fields = {graph->pool};
    for (int i = 0; i < COUNT_OF(node->inputs) && node->inputs[i]; i++)
        message_text(&fields, NODE_INPUT, node->inputs[i]);
    message_text(&fields, NODE_OUTPUT, output);
    message_text(&fields, NODE_NAME, named->name);
    message_text(&fields, NODE_TYPE, node->type);
    for (int i = 0; i < COUNT_OF(node->attributes) && node->attributes[i].name; i++)
        write_attribute(&fields, &node->attributes[i]);
    message_nest(graph, GRAPH_NODE, &fields);
}

static void write_port(Message *graph, int field, OnnxValue port, int element, bool varying_time) {
    Message shape = {graph->pool}, tensor_type = shape, type = shape, value = shape;
    for (int axis = 0; axis < port.shape.rank; axis++) {
        Message dimension = {graph->pool};
        if (axis == 0 || (axis == 1 && varying_time))
            message_text(&dimension, DIMENSION_NAME, axis ? "time" : "batch");
        else
            message_integer(&dimension, DIMENSION_SIZE, port.shape.dims[axis]);
        message_nest(&shape, SHAPE_DIMENSION, &dimension);
    }
    message_integer(&tensor_type, TENSOR_TYPE_ELEMENT, element);
    message_nest(&tensor_type, TENSOR_TYPE_SHAPE, &shape);
    message_nest(&type, TYPE_TENSOR, &tensor_type);
    message_text(&value, VALUE_NAME, port.name);
    message_nest(&value, VALUE_TYPE, &type);
    message_nest(graph, field, &value);
}

// The last node is left to make the model's output.
static bool add_ops(Onnx *onnx, const Model *model) {
    for (int i = 0; i < model->graph.op_count; i++) {
        const Op *op = &model->graph.ops[i];
        onnx->layer = op->layer;
        if (i + 1 < model->graph.op_count && op[1].type->onnx_covers_previous)
            continue;
        if (!op->type->training_only && !op->type->onnx)
            return refuse("%s: ONNX export has no form for %s", op->layer, op->type->name);
        onnx->values[op->out[0]->id] =
            op->type->training_only ? onnx_held(onnx, op->in[0]) : op->type->onnx(op, onnx);
    }
    onnx->layer = "output";
    const char *result = onnx_input(onnx, model->output);
    if (!onnx->node_count || onnx->nodes[onnx->node_count - 1].name != result)
        ONNX_NODE(onnx, "Identity", {result});
    return true;
}

bool onnx_graph_write(const Model *model, const Tensor *input, Message *graph) {
    Onnx onnx = {graph->pool, graph, POOL_NEW(graph->pool, OnnxValue, model->graph.tensor_count)};
    if (!onnx.values)
        return false;
    const bool tokens = input->dtype == DTYPE_I32;
    onnx.time = tokens ? input->shape.dims[1] : 0;
    onnx.values[input->id] = onnx_usual(input, "input");
    for (int i = 0; i < model->parameter_count; i++)
        onnx.values[model->parameters[i].tensor->id].name = model->parameters[i].name;
    if (!add_ops(&onnx, model))
        return false;
    for (int i = 0; i < onnx.node_count; i++)
        write_node(graph, &onnx.nodes[i], i == onnx.node_count - 1 ? "output" : onnx.nodes[i].name);
    write_port(graph, GRAPH_INPUT, onnx.values[input->id], tokens ? ONNX_TYPE_INT64 : ONNX_TYPE_FLOAT,
               tokens);
    const OnnxValue output = onnx_usual(model->output, "output");
    write_port(graph, GRAPH_OUTPUT, output, ONNX_TYPE_FLOAT, has_varying_time(&onnx, output.shape));
    return !graph->broken;
}
