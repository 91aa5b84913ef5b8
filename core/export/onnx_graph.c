#include "core/export/onnx_graph.h"

#include <string.h>

#include "core/ops/onnx.h"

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

const char *onnx_input_name(const Network *network, int index) {
    return network->model.input_count == 1 ? "input" : network->model.results[index].name;
}

int onnx_output_count(const Network *network) {
    return network_finds_boxes(network) ? 2 : network->heads.count;
}

const char *onnx_parameter_name(Pool *pool, const Parameter *parameter) {
    return parameter->copy ? pool_format(pool, "fold-%d.%s", parameter->copy + 1, parameter->name)
                           : parameter->name;
}

const char *onnx_output_name(const Network *network, int index) {
    if (network_finds_boxes(network))
        return index ? "scores" : "boxes";
    const char *name = network->heads.items[index].name;
    return name ? name : "output";
}

Shape onnx_output_shape(const Network *network, int index) {
    const AnchorGrid *grid = &network->model.anchors;
    return network_finds_boxes(network) ? (Shape)DIMS(1, grid->anchors, index ? grid->classes : 4)
                                        : network->model.graph.outputs[index]->shape;
}

static bool add_ops(Onnx *onnx, const Graph *graph) {
    const bool *used = graph_find_used(graph, onnx->pool);
    for (int i = 0; used && i < graph->op_count; i++) {
        const Op *op = &graph->ops[i];
        onnx->layer = op->layer;
        if (!used[op->out[0]->id] || (i + 1 < graph->op_count && op[1].type->onnx_covers_previous))
            continue;
        if (!op->type->training_only && !op->type->onnx)
            return refuse("%s: ONNX export has no form for %s", op->layer, op->type->name);
        onnx->values[op->out[0]->id] =
            op->type->training_only ? onnx_held(onnx, op->in[0]) : op->type->onnx(op, onnx);
    }
    return used != NULL;
}

typedef struct {
    OnnxValue value;
    bool has_varying_time;
    int node; // which nothing reads, so that its result can take the output's name
} Output;

static void add_outputs(Onnx *onnx, const Network *network, Output *outputs) {
    Tensor *const *results = network->model.graph.outputs;
    const int count = onnx_output_count(network);
    onnx->layer = "output";
    if (network_finds_boxes(network))
        anchors_to_onnx(&network->model.anchors, *results, onnx, &outputs[0].value, &outputs[1].value);
    for (int i = 0; i < count; i++) {
        Output *output = &outputs[i];
        if (!network_finds_boxes(network)) {
            output->value = onnx_usual(results[i], onnx_input(onnx, results[i]));
            output->has_varying_time = onnx_has_varying_time(onnx, results[i], output->value.shape);
        }
        if (count > 1 || !onnx->node_count || onnx->nodes[onnx->node_count - 1].name != output->value.name)
            ONNX_NODE(onnx, "Identity", {output->value.name});
        output->node = onnx->node_count - 1;
        output->value.name = onnx_output_name(network, i);
    }
}

static bool check_names_apart(const Network *network) {
    for (int input = 0; input < network->model.input_count; input++)
        for (int output = 0; output < onnx_output_count(network); output++)
            if (strcmp(onnx_input_name(network, input), onnx_output_name(network, output)) == 0)
                return refuse("'%s' is both an input and an output, which ONNX cannot tell apart",
                              onnx_output_name(network, output));
    return true;
}

static void write_ports(const Onnx *onnx, const Network *network, const Output *outputs) {
    for (int i = 0; i < network->model.input_count; i++) {
        const Tensor *input = network_input(network, i);
        const bool tokens = input->dtype == DTYPE_I32;
        write_port(onnx->graph, GRAPH_INPUT, onnx->values[input->id],
                   tokens ? ONNX_TYPE_INT64 : ONNX_TYPE_FLOAT, tokens);
    }
    for (int i = 0; i < onnx_output_count(network); i++)
        write_port(onnx->graph, GRAPH_OUTPUT, outputs[i].value, ONNX_TYPE_FLOAT, outputs[i].has_varying_time);
}

bool onnx_graph_write(const Network *network, Message *graph) {
    const Model *model = &network->model;
    Onnx onnx = {.pool = graph->pool,
                 .graph = graph,
                 .values = POOL_NEW(graph->pool, OnnxValue, model->graph.tensor_count)};
    if (!onnx.values || !check_names_apart(network))
        return false;
    for (int i = 0; i < model->input_count; i++) {
        const Tensor *input = network_input(network, i);
        onnx.values[input->id] = onnx_usual(input, onnx_input_name(network, i));
        if (input->dtype == DTYPE_I32) {
            onnx.tokens = onnx_input_name(network, i);
            onnx.time = input->shape.dims[1];
        }
    }
    for (int i = 0; i < model->parameter_count; i++)
        if (!(onnx.values[model->parameters[i].tensor->id].name =
                  onnx_parameter_name(graph->pool, &model->parameters[i])))
            return false;
    if (!add_ops(&onnx, &model->graph))
        return false;
    Output outputs[MOST_OUTPUTS] = {0};
    add_outputs(&onnx, network, outputs);
    for (int i = 0, next = 0; i < onnx.node_count; i++) {
        const bool is_output = next < onnx_output_count(network) && outputs[next].node == i;
        write_node(graph, &onnx.nodes[i], is_output ? outputs[next++].value.name : onnx.nodes[i].name);
    }
    write_ports(&onnx, network, outputs);
    return !graph->broken;
}
