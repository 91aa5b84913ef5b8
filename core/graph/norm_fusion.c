// What a batch norm shares with its neighbours on the CPU. These are the ops that an activated_norm_backward
// can stand for:
//
//     [multiply_backward's first gradient, pooling_backward, their sum]  ->  slope  ->  batch_norm_backward
#include "core/graph/norm_fusion.h"

#include "core/ops/activated_norm.h"
#include "core/ops/multiply.h"
#include "core/ops/pointwise.h"
#include "core/ops/pooling.h"

// An op that is taken out loses its type.
typedef struct {
    Graph *graph;
    Op **producers; // by the id of any output
} Fusion;

// The op of this type that makes the tensor, or what it is a view of, for a single reader.
static Op *sole_source(const Fusion *fusion, Tensor *tensor, const OpType *type) {
    const Tensor *owner = tensor_owner(tensor);
    Op *op = fusion->producers[owner->id];
    return op && op->type == type && op->out[0] == owner && owner->readers == 1 ? op : NULL;
}

static bool is_global_mean(const Op *backward) {
    const PoolingAttributes *pooling = backward->attributes;
    const int *dims = backward->out[0]->shape.dims;
    return pooling->average && tensor_rows(backward->in[POOLING_BACKWARD_DY]) == dims[0] &&
           pooling->window.kernel[0] == dims[1] && pooling->window.kernel[1] == dims[2] &&
           !pooling->window.padding[0] && !pooling->window.padding[1];
}

static void take_in_excitation(const Fusion *fusion, Op *norm) {
    Op *sum = sole_source(fusion, norm->in[NORM_BACKWARD_DY], &pointwise_op);
    if (!sum || !op_is_sum(sum))
        return;
    Op *mean = sole_source(fusion, sum->in[0], &pooling_backward_op),
       *product = sole_source(fusion, sum->in[OP_ADDEND], &multiply_backward_op);
    const Tensor *x = norm->in[NORM_BACKWARD_X];
    if (!mean || !product || !product->out[1] || !is_global_mean(mean) ||
        tensor_width(mean->out[0]) != tensor_width(x) || !shape_equal(product->out[0]->shape, x->shape) ||
        tensor_rows(product->in[MULTIPLY_BACKWARD_B]) != x->shape.dims[0])
        return;
    norm->in[NORM_BACKWARD_DY] = product->in[MULTIPLY_BACKWARD_DY];
    norm->in[ACTIVATED_SCALE] = product->in[MULTIPLY_BACKWARD_B];
    norm->in[ACTIVATED_SHIFT] = mean->in[POOLING_BACKWARD_DY];
    product->out[0] = NULL;
    sum->type = mean->type = NULL;
}

static bool take_in_slope(const Fusion *fusion, Op *norm) {
    Op *slope = sole_source(fusion, norm->in[NORM_BACKWARD_DY], &pointwise_op);
    const Op *forward = fusion->producers[norm->in[NORM_BACKWARD_SAVED]->id];
    if (!slope || !forward || slope->in[OP_GATE] != forward->out[NORM_Y] ||
        (slope->activation.kind != ACTIVATION_SILU && slope->activation.kind != ACTIVATION_HARDSWISH))
        return true;
    norm->type = &activated_norm_backward_op;
    norm->attributes = pool_copy(fusion->graph->pool, &slope->activation, sizeof slope->activation);
    norm->in[NORM_BACKWARD_DY] = slope->in[0];
    norm->in[ACTIVATED_BIAS] = forward->in[NORM_BIAS];
    slope->type = NULL;
    take_in_excitation(fusion, norm);
    return norm->attributes != NULL;
}

bool graph_fuse_norms(Graph *graph) {
    const Fusion fusion = {graph, POOL_NEW(graph->pool, Op *, graph->tensor_count)};
    if (!fusion.producers)
        return false;
    graph_count_readers(graph);
    for (Op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        // The kernel keeps the activation's gradient in the place of x's.
        if (op->type == &batch_norm_backward_op && op->out[NORM_X] && op->in[NORM_BACKWARD_SAVED] &&
            !take_in_slope(&fusion, op))
            return false;
        for (int i = 0; i < OP_OUTPUTS; i++)
            if (op->out[i])
                fusion.producers[op->out[i]->id] = op;
    }
    int kept = 0;
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++)
        if (op->type)
            graph->ops[kept++] = *op;
    graph->op_count = kept;
    return true;
}

static bool wants_totals(const Op *op) {
    return op->type == &batch_norm_backward_op || (op->type == &batch_norm_op && op->out[NORM_SAVED]);
}

bool graph_hand_on_totals(Graph *graph) {
    Op **producers = POOL_NEW(graph->pool, Op *, graph->tensor_count);
    if (!producers)
        return false;
    for (Op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        Op *producer = wants_totals(op) ? producers[op->in[0]->id] : NULL;
        if (producer && !producer->out[OP_TOTALS]) {
            const Tensor totals = {DIMS(2, tensor_width(op->in[0])), DTYPE_F64};
            if (!(op->in[NORM_TOTALS] = producer->out[OP_TOTALS] = graph_tensor(graph, totals)))
                return false;
            producer->in[TOTALS_PARTNER] =
                op->type == &batch_norm_backward_op ? op->in[NORM_BACKWARD_X] : NULL;
        }
        if (op->type->makes_totals && op->out[0])
            producers[op->out[0]->id] = op;
    }
    return true;
}
