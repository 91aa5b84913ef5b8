#include "core/layers/results.h"

#include "core/layers/averaging.h"
#include "core/ops/pointwise.h"
#include "core/ops/reshape.h"
#include "core/ops/softmax.h"

// The last unused result is named, since it is the end of a chain that leads nowhere.
static bool check_all_used(const Model *model, const Node *list) {
    const bool *used = graph_find_used(&model->graph, model->graph.pool);
    if (!used)
        return false;
    for (const Result *result = model->results + model->result_count - 1; result >= model->results;
         result--) {
        if (used[result->tensor->id])
            continue;
        if (!result->node)
            return node_refuse(list,
                               "nothing uses the input '%s'; start a layer with from: %s, or leave it out "
                               "of the data",
                               result->name, result->name);
        return node_refuse(result->node,
                           "nothing uses %s'%s'; give it to a later layer with from, list it in outputs, or "
                           "remove it",
                           result->is_layer ? "the result of " : "", result->name);
    }
    return true;
}

static bool is_folded(const Op *op, const WantedOutput *wanted) {
    return (wanted->folds_softmax && op->type == &softmax_op) ||
           (wanted->folds_sigmoid && op->type == &pointwise_op && !op->in[OP_ADDEND] &&
            op->activation.kind == ACTIVATION_SIGMOID);
}

// An output that is a softmax or a sigmoid becomes the logits before it. Where a flatten follows, the
// activation becomes a view itself; a softmax must then have been over the whole sample.
static bool fold_last_activation(Graph *graph, Tensor **output, const WantedOutput *wanted,
                                 const Node *node) {
    Op *op = graph_producer(graph, *output);
    bool is_read_elsewhere = false;
    graph_count_readers(graph);
    if (op && is_folded(op, wanted)) {
        *output = op->in[0];
        return true;
    }
    for (; op && (op->type == &reshape_op || op->type == &transpose_op);
         op = graph_producer(graph, op->in[0]))
        is_read_elsewhere |= op->in[0]->readers > 1 || op->out[0]->readers > 1;
    if (!op || !is_folded(op, wanted) || (op->type == &softmax_op && tensor_rows(op->out[0]) > 1))
        return true;
    *op = (Op){&reshape_op, &op->out[0]->shape, {op->in[0]}, {op->out[0]}, .layer = op->layer};
    return !is_read_elsewhere ||
           node_refuse(node, "the loss applies %s again; put that layer after the flatten", op->layer);
}

static bool check_shape(const Tensor *output, const WantedOutput *wanted, const Node *node, bool is_only) {
    const Shape shape = output->shape;
    const ShortText subject = wanted->name ? format_short("'%.40s' has", wanted->name)
                                           : format_short("the model ends in"),
                    width = is_only ? format_short("$classes")
                                    : format_short("%d", wanted->shape.dims[wanted->shape.rank - 1]);
    if (output->dtype == DTYPE_I32)
        return node_refuse(node, "the data is tokens, so the model must start with an embedding");
    if (shape_equal(shape, wanted->shape))
        return true;
    if (wanted->shape.rank > 2)
        return node_refuse(node,
                           wanted->shape.rank == 4
                               ? "%s %s values for each sample, but the data needs %s; bring it back to the "
                                 "image's size, and end it with conv: {filters: %s, kernel: 1}"
                               : "%s %s values for each sample, but the data needs %s; keep every step, and "
                                 "end it with dense: %s",
                           subject.text, format_sample(shape).text, format_sample(wanted->shape).text,
                           width.text);
    if (shape.rank != 2)
        return node_refuse(
            node, "%s %s values for each sample; end it with %s or global_avg_pool, then dense: %s",
            subject.text, format_sample(shape).text, shape.rank == 3 ? "last" : "flatten", width.text);
    return node_refuse(node, "%s %d value%s, but the data needs %d; end it with dense: %s", subject.text,
                       shape.dims[1], shape.dims[1] == 1 ? "" : "s", wanted->shape.dims[1], width.text);
}

static bool check_detections(const Model *model, const Tensor *output, const WantedOutput *wanted,
                             const Node *node) {
    if (wanted->is_of_anchors)
        return output == model->detections ||
               node_refuse(node, "the data has boxes, so the model must end in a detection_head");
    return output != model->detections ||
           node_refuse(node, "a detection_head needs data of type detection, and loss: detection");
}

bool results_connect(Model *model, const WantedOutput *wanted, int count, Tensor *last, const Node *list) {
    Graph *graph = &model->graph;
    for (int i = 0; i < count; i++) {
        Tensor *output = wanted[i].name ? model_find_result(model, wanted[i].name) : last;
        if (!output)
            node_blame(wanted[i].node);
        if (!output || !graph_add_output(graph, output))
            return false;
    }
    if (!check_all_used(model, list))
        return false;
    const Node *end = list->count ? list->items[list->count - 1] : list;
    for (int i = 0; i < count; i++) {
        const Node *node = wanted[i].name ? wanted[i].node : end;
        if (!check_detections(model, graph->outputs[i], &wanted[i], node) ||
            !fold_last_activation(graph, &graph->outputs[i], &wanted[i], node) ||
            !(wanted[i].is_of_anchors || check_shape(graph->outputs[i], &wanted[i], node, count == 1)) ||
            (wanted[i].folds_softmax && !average_members(graph, &graph->outputs[i])))
            return false;
    }
    return true;
}
