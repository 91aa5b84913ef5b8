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

const char *onnx_output_name(const Network *network, int index) {
    const char *name = network->heads.items[index].name;
    return name ? name : "output";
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

// Each output gets a node that nothing reads, whose result can then take the output's name. `nodes` receives
// their places.
static void add_outputs(Onnx *onnx, const Graph *graph, int *nodes) {
    onnx->layer = "output";
    for (int i = 0; i < graph->output_count; i++) {
        const char *result = onnx_input(onnx, graph->outputs[i]);
        if (graph->output_count > 1 || !onnx->node_count || onnx->nodes[onnx->node_count - 1].name != result)
            ONNX_NODE(onnx, "Identity", {result});
        nodes[i] = onnx->node_count - 1;
    }
}

static bool check_names_apart(const Network *network) {
    for (int input = 0; input < network->model.input_count; input++)
        for (int output = 0; output < network->heads.count; output++)
            if (strcmp(onnx_input_name(network, input), onnx_output_name(network, output)) == 0)
                return refuse("'%s' is both an input and an output, which ONNX cannot tell apart",
                              onnx_output_name(network, output));
    return true;
}

static void write_ports(const Onnx *onnx, const Network *network) {
    const Graph *model = &network->model.graph;
    for (int i = 0; i < network->model.input_count; i++) {
        const Tensor *input = network_input(network, i);
        const bool tokens = input->dtype == DTYPE_I32;
        write_port(onnx->graph, GRAPH_INPUT, onnx->values[input->id],
                   tokens ? ONNX_TYPE_INT64 : ONNX_TYPE_FLOAT, tokens);
    }
    for (int i = 0; i < model->output_count; i++) {
        const OnnxValue output = onnx_usual(model->outputs[i], onnx_output_name(network, i));
        write_port(onnx->graph, GRAPH_OUTPUT, output, ONNX_TYPE_FLOAT,
                   onnx_has_varying_time(onnx, model->outputs[i], output.shape));
    }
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
        onnx.values[model->parameters[i].tensor->id].name = model->parameters[i].name;
    if (!add_ops(&onnx, &model->graph))
        return false;
    int output_nodes[MOST_OUTPUTS], next = 0;
    add_outputs(&onnx, &model->graph, output_nodes);
    for (int i = 0; i < onnx.node_count; i++) {
        const bool is_output = next < model->graph.output_count && output_nodes[next] == i;
        write_node(graph, &onnx.nodes[i], is_output ? onnx_output_name(network, next++) : onnx.nodes[i].name);
    }
    write_ports(&onnx, network);
    return !graph->broken;
}
