#include "core/export/onnx_graph.h"

#include "core/ops/onnx_builder.h"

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
    write_port(graph, GRAPH_OUTPUT, output, ONNX_TYPE_FLOAT, onnx_has_varying_time(&onnx, output.shape));
    return !graph->broken;
}
