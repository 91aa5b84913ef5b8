#include "core/engine/network.h"

#include <string.h>

#include "core/graph/program.h"
#include "core/layers/averaging.h"

static bool find_first_thawed(Network *network, const Node *name) {
    const Model *model = &network->model;
    Suggestion suggestion = {.given = name->text};
    for (const LayerSummary *layer = model->layers; layer < model->layers + model->layer_count; layer++) {
        if (name_is_under(layer->name, name->text)) {
            network->first_thawed = layer;
            return layer->values_before < model->values[STORAGE_PARAMETERS] ||
                   node_refuse(name, "there are no weights from '%.100s' on, so nothing would be trained",
                               name->text);
        }
        if (layer->parameters)
            suggestion_offer(&suggestion, layer->name);
    }
    node_refuse(name, "no layer is under '%.200s'", name->text);
    return suggestion_append(&suggestion);
}

static bool add_inputs(Model *model, const Blueprint *blueprint) {
    const Schema *schema = blueprint->schema;
    const int tokens = schema_tokens(schema);
    model->vocabulary = tokens < 0 ? 0 : schema->fields[tokens].codec.names.count;
    model->predicts_next = schema_predicts_next(schema);
    model->streams = blueprint->streams;
    model->is_stateful = node_is_word(blueprint->stateful, "true");
    model->shares = blueprint->shares;
    for (const Column *own = schema->table.columns; own && own < schema->table.columns + schema->table.count;
         own++)
        if (own->is_numbered)
            model->categories = (NumberedCategories){model->categories.columns + 1,
                                                     model->categories.count + own->categories.count};
    for (int i = 0; i < schema->inputs; i++)
        if (!model_add_input(
                model, schema->fields[i].name,
                (Tensor){.shape = schema->fields[i].shape, .dtype = i == tokens ? DTYPE_I32 : DTYPE_F32}))
            return false;
    if (tokens < 0 || model->predicts_next)
        return true;
    model->lengths = graph_tensor(&model->graph, (Tensor){.shape = DIMS(1), .dtype = DTYPE_I32});
    return model->lengths != NULL;
}

// Classes get an axis after those of their target.
static WantedOutput output_for(const Head *head) {
    Shape shape = head->field->shape;
    if (head->field->dtype == DTYPE_I32)
        shape.dims[shape.rank++] = head_width(head);
    return (WantedOutput){.name = head->name,
                          .node = head->node,
                          .shape = shape,
                          .is_of_anchors = head_finds_boxes(head),
                          .folds_softmax = head_type(head)->target == TARGET_CLASS,
                          .folds_sigmoid = head_type(head)->target == TARGET_LABELS};
}

// $classes is the width of the first output that has classes or labels, or else of the first.
static bool add_layers(Network *network) {
    Heads *heads = &network->heads;
    Model *model = &network->model;
    WantedOutput outputs[MOST_OUTPUTS];
    model->classes = head_width(heads->items);
    for (int i = heads->count - 1; i >= 0; i--) {
        outputs[i] = output_for(&heads->items[i]);
        if (field_classes(heads->items[i].field).count)
            model->classes = head_width(&heads->items[i]);
    }
    if (!model_build(model, &network->blueprint.config, outputs, heads->count) ||
        (network->blueprint.copies && !average_copies(model, outputs, network->blueprint.copies)))
        return false;
    heads->items->attributes.detection.grid = heads->items->suppression.grid = model->anchors;
    return true;
}

// The numbers of categories mean nothing to any other layer, and nor does F32 on a GPU.
static bool check_embedded_inputs(const Network *network) {
    const Model *model = &network->model;
    for (int i = 0; i < model->input_count; i++) {
        const Tensor *input = network_input(network, i);
        if (!model_takes_raw(model, input) && (i > 0 || !model->categories.columns))
            continue;
        for (const Op *op = model->graph.ops; op < model->graph.ops + model->graph.op_count; op++)
            if (!op->type->takes_raw && span_readers((OpSpan){op, 1}, input))
                return node_refuse(network->blueprint.config.model,
                                   "%s takes '%s', but in a config with column_embedding only that layer can",
                                   op->layer, model->results[i].name);
    }
    return true;
}

// Returns their offset.
static int64_t reserve_constants(Network *network, int64_t count) {
    const int64_t offset = network->constant_bytes;
    network->constant_bytes += round_up(count * (int64_t)sizeof(float), TENSOR_ALIGNMENT);
    return offset;
}

static float *constants_at(const Network *network, int64_t offset) {
    return network->constants + offset / (int64_t)sizeof(float);
}

// `unit` is the raw value that stands for 1.
static void fill_input_scaling(const Field *input, float unit, float *scaling) {
    const Normalisation *scale = &input->codec.scale;
    for (int c = 0, channels = field_width(input); c < channels; c++) {
        scaling[c] = scale->count ? scale->mean[c] * unit : 0;
        scaling[channels + c] = 1 / (scale->count ? scale->std[c] * unit : unit);
    }
}

static void fill_output_scaling(const Head *head, float *scaling) {
    const Normalisation *scale = &head->field->codec.scale;
    for (int i = 0, width = head_width(head); i < width; i++) {
        scaling[i] = scale->count ? scale->mean[i] : 0;
        scaling[width + i] = scale->count ? scale->std[i] : 1;
    }
}

// The mirrored view of a mask goes through an input op, which scales by one.
static bool has_scaling(const Head *head) {
    return head_type(head)->target == TARGET_NUMBERS ||
           (field_has_places(head->field) && head->field->shape.rank == 3);
}

static bool make_constants(Network *network) {
    const Schema *schema = network->blueprint.schema;
    const Heads *heads = &network->heads;
    for (int i = 0; i < schema->inputs; i++) {
        network->byte_scalings[i] = reserve_constants(network, 2 * (int64_t)field_width(&schema->fields[i]));
        network->float_scalings[i] = reserve_constants(network, 2 * (int64_t)field_width(&schema->fields[i]));
    }
    for (int i = 0; i < heads->count; i++) {
        const int64_t width = head_width(&heads->items[i]);
        network->output_scalings[i] =
            reserve_constants(network, has_scaling(&heads->items[i]) ? 2 * width : 0);
        network->class_weights[i] = reserve_constants(network, heads->items[i].class_weights ? width : 0);
    }
    network->constants = pool_alloc(&network->pool, (size_t)network->constant_bytes, 1);
    for (int i = 0; network->constants && i < schema->inputs; i++) {
        fill_input_scaling(&schema->fields[i], 255, constants_at(network, network->byte_scalings[i]));
        fill_input_scaling(&schema->fields[i], 1, constants_at(network, network->float_scalings[i]));
    }
    for (int i = 0; network->constants && i < heads->count; i++) {
        const Head *head = &heads->items[i];
        if (has_scaling(head))
            fill_output_scaling(head, constants_at(network, network->output_scalings[i]));
        if (head->class_weights)
            memcpy(constants_at(network, network->class_weights[i]), head->class_weights,
                   (size_t)head_width(head) * sizeof(float));
    }
    return network->constants != NULL;
}

bool network_build(Network *network, const Blueprint *blueprint) {
    *network = (Network){.blueprint = *blueprint, .heads = *blueprint->heads};
    Model *model = &network->model;
    model->graph.pool = &network->pool;
    if (!heads_bind(&network->heads, blueprint->schema, &network->pool) ||
        !scores_list(&network->scores, &network->heads, &network->pool))
        return false;
    if (!add_inputs(model, blueprint) || !add_layers(network) || !check_embedded_inputs(network))
        return false;
    if (!model->parameter_count)
        return node_refuse(blueprint->config.model, "has no weights to train");
    if (blueprint->freeze_until && !find_first_thawed(network, blueprint->freeze_until))
        return false;
    if (model->streams && !model->values[STORAGE_CARRIED])
        return node_refuse(blueprint->stateful,
                           "carries the state of LSTMs and the memory of attention, but the model has none");
    return make_constants(network);
}

void network_free(Network *network) {
    pool_free(&network->pool);
    *network = (Network){0};
}

Tensor *network_add_scaling(const Network *network, Graph *graph, int input, DType raw) {
    return graph_tensor(
        graph,
        (Tensor){.shape = DIMS(2, field_width(&network->blueprint.schema->fields[input])),
                 .storage = STORAGE_CONSTANTS,
                 .offset = (raw == DTYPE_U8 ? network->byte_scalings : network->float_scalings)[input]});
}

double network_forward_flops(const Network *network) {
    double flops = 0;
    for (int i = 0; i < network->model.layer_count; i++)
        flops += network->model.layers[i].flops;
    return flops;
}

const char *network_last_weight(const Network *network, int output) {
    const Model *model = &network->model;
    for (const Op *op = graph_producer(&model->graph, model->graph.outputs[output]); op;
         op = graph_producer(&model->graph, op->in[0]))
        for (int i = 0; i < OP_INPUTS; i++)
            for (int k = 0;
                 op->in[i] && op->in[i]->storage == STORAGE_PARAMETERS && k < model->parameter_count; k++)
                if (model->parameters[k].tensor == op->in[i])
                    return model->parameters[k].name;
    return NULL;
}

bool network_cut_at(Network *network, const char *name) {
    Graph *graph = &network->model.graph;
    Tensor *result = model_find_result(&network->model, name);
    if (!result)
        return false;
    if (result->dtype == DTYPE_I32)
        return refuse("'%.100s' is the tokens themselves; name a layer", name);
    graph->outputs[0] = result;
    graph->output_count = 1;
    network->heads.count = 0;
    return true;
}

Tensor *network_detect(const Network *network, Graph *graph, Tensor *outputs, double least_score) {
    SuppressionAttributes suppression = network->heads.items->suppression;
    suppression.least_logit = (float)(log(least_score) - log1p(-least_score));
    return graph_apply(graph, (Op){&suppression_op, &suppression, {outputs}, .layer = "detections"},
                       sizeof suppression);
}
