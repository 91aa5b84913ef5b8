// A graph is a list of ops in the order they run, and the tensors between them.
#pragma once

#include "core/base/pool.h"
#include "core/ops/op.h"

// Everything in a graph belongs to `pool`.
typedef struct {
    Pool *pool;
    Tensor **tensors;
    Op *ops;
    int tensor_count, op_count;
} Graph;

Tensor *graph_tensor(Graph *graph, Tensor description);

// Appends an op and creates its outputs. The pointer lasts until the next op is added.
Op *graph_add(Graph *graph, Op op);

// As graph_add, with a copy of the op's attributes. Returns out[0].
Tensor *graph_apply(Graph *graph, Op op, size_t attribute_bytes);

// Appends an op whose outputs exist already.
bool graph_append(Graph *graph, Op op);

// Appends the ops of `model`, for training or for evaluation. `counterparts[id]` is the new tensor for each
// of the model's: the caller gives that of the input, which sets the batch size, and receives the rest.
bool graph_instantiate(Graph *graph, const Graph *model, bool training, Tensor **counterparts);

// Where a graph begins with an embedding of few words that only dense ops read, moves those ahead of the
// look-up. It comes before autodiff.
bool graph_tabulate_words(Graph *graph);

// Appends the ops that take the gradient of `output` back to every trainable tensor. Those gradients go
// to the parameters' offsets in STORAGE_GRADIENTS; `accumulate` adds to what is there.
bool graph_differentiate(Graph *graph, Tensor *output, Tensor *output_gradient, bool accumulate);

// Folds sums and activations into the epilogue of the op that produces their input.
bool graph_fuse(Graph *graph);

static inline Tensor *tensor_owner(Tensor *tensor) {
    return tensor->viewed ? tensor->viewed : tensor;
}
