// One op for each product. A device can then choose an algorithm for each, run a weight gradient beside the
// data gradient, and join a bias with whichever neighbour is faster: the product before it or the norm after.
//
//     dense or conv     ->  product, bias with the epilogue
//     its backward op   ->  bias gradient, weight gradient, data gradient, pointwise with the epilogue
#include "core/graph/graph.h"
#include "core/ops/bias.h"
#include "core/ops/dense.h"
#include "core/ops/pointwise.h"

static bool has_half_twin(const Tensor *parameter, DType activations) {
    return dtype_is_half(activations) && parameter->storage == STORAGE_PARAMETERS;
}

static Tensor *weight_as(Graph *graph, Tensor *weight, DType activations) {
    return has_half_twin(weight, activations) ? graph_tensor(graph, tensor_in_half(weight, activations))
                                              : weight;
}

// What every part keeps of the whole op.
static Op part_of(const Op *whole, const OpType *type) {
    return (Op){.type = type,
                .attributes = type == whole->type ? whole->attributes : NULL,
                .training = whole->training,
                .layer = whole->layer};
}

// Appends `product`, and whatever else it takes to make the whole op's out[0] from it.
static bool append_finished(Graph *graph, const Op *whole, Op product, Tensor *bias) {
    Tensor *result = whole->out[0];
    if (!bias && !whole->in[OP_ADDEND] && whole->activation.kind == ACTIVATION_NONE) {
        product.out[0] = result;
        return graph_append(graph, product);
    }
    Op finish = part_of(whole, bias ? &bias_op : &pointwise_op);
    finish.in[BIAS_X] = product.out[0] = graph_tensor(graph, tensor_like(result));
    finish.in[BIAS_VALUES] = bias;
    finish.in[OP_ADDEND] = whole->in[OP_ADDEND];
    finish.in[OP_GATE] = whole->in[OP_GATE];
    finish.activation = whole->activation;
    finish.out[0] = result;
    if (bias && has_half_twin(bias, result->dtype)) {
        finish.in[BIAS_HALF_VALUES] = weight_as(graph, bias, result->dtype);
        if (!finish.in[BIAS_HALF_VALUES])
            return false;
    }
    return product.out[0] && graph_append(graph, product) && graph_append(graph, finish);
}

static bool append_forward(Graph *graph, const Op *whole) {
    Op product = part_of(whole, whole->type);
    product.in[LINEAR_X] = whole->in[LINEAR_X];
    product.in[LINEAR_WEIGHT] = weight_as(graph, whole->in[LINEAR_WEIGHT], whole->out[0]->dtype);
    return product.in[LINEAR_WEIGHT] && append_finished(graph, whole, product, whole->in[LINEAR_BIAS]);
}

static bool append_backward(Graph *graph, const Op *whole) {
    Op to_bias = part_of(whole, &bias_backward_op), to_weight = part_of(whole, whole->type), to_x = to_weight;
    Tensor *dy = whole->in[LINEAR_BACKWARD_DY];
    to_bias.in[0] = to_weight.in[LINEAR_BACKWARD_DY] = to_x.in[LINEAR_BACKWARD_DY] = dy;
    to_bias.accumulate = to_weight.accumulate = whole->accumulate;

    to_bias.out[BIAS_VALUES] = whole->out[LINEAR_BIAS];
    if (whole->out[LINEAR_BIAS] && !graph_append(graph, to_bias))
        return false;

    to_weight.in[LINEAR_BACKWARD_X] = whole->in[LINEAR_BACKWARD_X];
    to_weight.out[LINEAR_WEIGHT] = whole->out[LINEAR_WEIGHT];
    if (whole->out[LINEAR_WEIGHT] && !graph_append(graph, to_weight))
        return false;

    if (!whole->out[LINEAR_X])
        return true;
    to_x.in[LINEAR_BACKWARD_WEIGHT] = weight_as(graph, whole->in[LINEAR_BACKWARD_WEIGHT], dy->dtype);
    return to_x.in[LINEAR_BACKWARD_WEIGHT] && append_finished(graph, whole, to_x, NULL);
}

bool graph_isolate_products(Graph *graph) {
    const OpSpan whole = graph_span(graph);
    graph->ops = NULL;
    graph->op_count = 0;
    bool ok = true;
    for (const Op *op = whole.ops; ok && op < whole.ops + whole.count; op++)
        ok = !op->type->is_linear ? graph_append(graph, *op)
             : op->type->gradient ? append_forward(graph, op)
                                  : append_backward(graph, op);
    return ok;
}
