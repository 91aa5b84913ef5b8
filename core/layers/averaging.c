#include "core/layers/averaging.h"

#include "core/graph/program.h"
#include "core/ops/pointwise.h"
#include "core/ops/sequence_pooling.h"
#include "core/ops/softmax.h"

// Training has only one answer, so it leaves these ops out. `op.in[0]` may be NULL, after a failure.
static Tensor *apply(Graph *graph, Op op) {
    op.layer = "average";
    op.evaluation_only = true;
    return op.in[0] ? graph_apply(graph, op, 0) : NULL;
}

static Tensor *activate(Graph *graph, Tensor *x, Activation activation) {
    return apply(graph, (Op){&pointwise_op, .in = {x}, .activation = activation});
}

static Tensor *add(Graph *graph, Tensor *first, Tensor *second) {
    return second ? apply(graph, (Op){&pointwise_op, .in = {first, [OP_ADDEND] = second}}) : NULL;
}

bool average_members(Graph *graph, Tensor **output) {
    const Op *producer = graph_producer(graph, *output);
    if (!producer || producer->type != &sequence_pooling_op || !producer->in[SEQUENCE_X]->has_members)
        return true;
    Op mean = *producer;
    mean.in[SEQUENCE_X] = apply(graph, (Op){&softmax_op, .in = {mean.in[SEQUENCE_X]}});
    *output = activate(graph, mean.in[SEQUENCE_X] ? graph_apply(graph, mean, 0) : NULL,
                       (Activation){ACTIVATION_LOG});
    return *output != NULL;
}

typedef enum { OF_VALUES, OF_CLASSES, OF_YES, OF_NO } Mean;

static Tensor *mean_of(Graph *graph, Tensor *const *outputs, int count, Mean kind) {
    Tensor *sum = NULL;
    for (int i = 0; i == 0 || (sum && i < count); i++) {
        Tensor *term =
            kind == OF_NO ? activate(graph, outputs[i], (Activation){ACTIVATION_SCALE, -1}) : outputs[i];
        if (kind == OF_CLASSES)
            term = apply(graph, (Op){&softmax_op, .in = {term}});
        else if (kind != OF_VALUES)
            term = activate(graph, term, (Activation){ACTIVATION_SIGMOID});
        sum = i ? add(graph, term, sum) : term;
    }
    Tensor *mean = activate(graph, sum, (Activation){ACTIVATION_SCALE, 1 / (float)count});
    return kind == OF_VALUES ? mean : activate(graph, mean, (Activation){ACTIVATION_LOG});
}

// A label's logit is log p - log(1 - p), and each side is averaged by itself so that neither is rounded away.
static Tensor *join_outputs(Graph *graph, Tensor *const *outputs, int count, const WantedOutput *wanted) {
    if (!wanted->folds_sigmoid)
        return mean_of(graph, outputs, count, wanted->folds_softmax ? OF_CLASSES : OF_VALUES);
    Tensor *yes = mean_of(graph, outputs, count, OF_YES);
    return add(graph,
               activate(graph, mean_of(graph, outputs, count, OF_NO), (Activation){ACTIVATION_SCALE, -1}),
               yes);
}

// Returns the counterpart of each of `one`'s tensors.
static Tensor **add_copy(Model *model, const Model *one, int copy) {
    Pool *pool = model->graph.pool;
    Tensor **counterparts = POOL_NEW(pool, Tensor *, one->graph.tensor_count);
    for (int i = 0; counterparts && i < one->input_count; i++)
        counterparts[one->results[i].tensor->id] = model->results[i].tensor;
    if (counterparts && one->lengths)
        counterparts[one->lengths->id] = model->lengths;
    if (!counterparts || !graph_instantiate(&model->graph, &one->graph, false, counterparts))
        return NULL;
    for (int id = 0; id < one->graph.tensor_count; id++)
        if (counterparts[id])
            counterparts[id]->follows_tokens = one->graph.tensors[id]->follows_tokens;
    for (int i = 0; i < one->parameter_count; i++) {
        Parameter parameter = one->parameters[i];
        parameter.copy = copy;
        parameter.tensor = counterparts[parameter.tensor->id];
        parameter.tensor->offset += model->values[parameter.tensor->storage] * (int64_t)sizeof(float);
        if (!POOL_APPEND(pool, model->parameters, model->parameter_count, parameter))
            return NULL;
    }
    for (Storage storage = 0; storage < STORAGE_COUNT; storage++)
        model->values[storage] += round_up(one->values[storage], TENSOR_ALIGNMENT);
    model->parameter_values += one->parameter_values;
    return counterparts;
}

bool average_copies(Model *model, const WantedOutput *wanted, int copies) {
    const Model one = *model;
    Graph *graph = &model->graph;
    *model = (Model){.graph.pool = one.graph.pool,
                     .classes = one.classes,
                     .vocabulary = one.vocabulary,
                     .copies = copies,
                     .layers = one.layers,
                     .layer_count = one.layer_count,
                     .anchors = one.anchors};
    for (int i = 0; i < one.input_count; i++)
        if (!model_add_input(model, one.results[i].name, *one.results[i].tensor))
            return false;
    Tensor **outputs = POOL_NEW(graph->pool, Tensor *, (int64_t)one.graph.output_count * copies);
    if (!outputs || (one.lengths && !(model->lengths = graph_tensor(graph, *one.lengths))))
        return false;
    for (int copy = 0; copy < copies; copy++) {
        Tensor **counterparts = add_copy(model, &one, copy);
        if (!counterparts)
            return false;
        for (int i = 0; i < one.graph.output_count; i++)
            outputs[i * copies + copy] = counterparts[one.graph.outputs[i]->id];
    }
    for (int i = 0; i < one.layer_count; i++)
        model->layers[i].flops *= copies;
    for (int64_t i = 0; i < one.graph.output_count; i++) {
        Tensor *mean = join_outputs(graph, outputs + i * copies, copies, &wanted[i]);
        if (!mean || !graph_add_output(graph, mean))
            return false;
    }
    return true;
}
