// A graph is a list of ops in the order they run, and the tensors between them.
#pragma once

#include "core/base/pool.h"
#include "core/ops/op.h"

// Everything in a graph belongs to `pool`.
typedef struct {
    Pool *pool;
    Tensor **tensors;
    Op *ops;
    Tensor **outputs; // what is read after the last op, and so is neither fused away nor overwritten
    int tensor_count, op_count, output_count;
    bool is_part; // of a pass, which one thread runs
} Graph;

Tensor *graph_tensor(Graph *graph, Tensor description);

// A vector of some of a storage's values. In the arena, only their number counts.
Tensor *graph_flat(Graph *graph, Storage storage, DType dtype, Range values);

// Some of a tensor's memory, from `within` bytes on.
Tensor *graph_view(Graph *graph, Tensor *owner, Shape shape, int64_t within);

// Appends an op and creates its outputs. The pointer lasts until the next op is added.
Op *graph_add(Graph *graph, Op op);

// As graph_add, with a copy of the op's attributes. Returns out[0].
Tensor *graph_apply(Graph *graph, Op op, size_t attribute_bytes);

// Appends an op whose outputs exist already.
bool graph_append(Graph *graph, Op op);

bool graph_add_output(Graph *graph, Tensor *tensor);

// The op whose first output this is, or NULL.
Op *graph_producer(const Graph *graph, const Tensor *tensor);

// Brings each tensor's `readers` up to date. A view's readers count for its owner.
void graph_count_readers(Graph *graph);

// Gives each view the storage and the offset of its owner.
void graph_place_views(Graph *graph);

static inline OpSpan graph_span(const Graph *graph) {
    return (OpSpan){graph->ops, graph->op_count};
}

// Whether one of the two writes memory that the other uses, so that their order matters. Arena tensors are
// compared by their offsets if those are `planned`, and otherwise by who they are.
bool ops_conflict(const Op *first, const Op *second, bool planned);

// For a forward graph, by tensor id: whether an output depends on it.
bool *graph_find_used(const Graph *graph, Pool *pool);

// Appends the ops that the outputs of `model` need, for training or for evaluation. `counterparts[id]` is the
// new tensor for each of the model's: the caller gives those of the inputs, which set the batch size, and
// receives the rest.
bool graph_instantiate(Graph *graph, const Graph *model, bool training, Tensor **counterparts);

// Where a graph begins with an embedding of few words that only dense ops read, moves those ahead of the
// look-up. It comes before autodiff.
bool graph_tabulate_words(Graph *graph);

// Where the backward pass starts.
typedef struct {
    Tensor *output, *gradient;
} Seed;

// Appends the ops that take these gradients back to every trainable tensor. Those go to the parameters'
// offsets in STORAGE_GRADIENTS; `accumulate` adds to what is there.
bool graph_differentiate(Graph *graph, const Seed *seeds, int seed_count, bool accumulate);

// Folds sums and activations into the epilogue of the op that produces their input.
bool graph_fuse(Graph *graph);

// Gives each product of dense and convolution an op of its own, as a library wants it: biases, their
// gradients and epilogues become separate ops. With 16-bit activations the products read the 16-bit weights.
// It comes after fusion.
bool graph_isolate_products(Graph *graph);

// Moves the updates at the end of the graph forward, a bucket at a time, to where their parameters are no
// longer needed. They can then run beside the rest of the backward pass.
void graph_hoist_updates(Graph *graph);

enum { UPDATE_BUCKET = 1 << 21 }; // values; an update of fewer does not repay a launch of its own
