// A dense layer right after an embedding gives one word the same result wherever it stands. With far fewer
// words than tokens, as with characters, it is cheaper to run it on each word and look the results up.
#include "core/graph/graph.h"
#include "core/ops/dense.h"
#include "core/ops/embedding.h"

enum { TOKENS_FOR_A_WORD = 2 }; // below this, the wider look-up eats the gain

static bool gains(const Op *embedding, const Op *reader) {
    return reader->type == &dense_op && reader->in[LINEAR_X] == embedding->out[0] &&
           tensor_rows(embedding->out[0]) >= TOKENS_FOR_A_WORD * tensor_rows(embedding->in[EMBEDDING_WEIGHT]);
}

static bool add_through_table(Graph *graph, Op embedding, Op dense) {
    static const WeightDropout no_dropout = {0};
    Op look_up = embedding;
    look_up.attributes = &no_dropout;
    look_up.out[0] = dense.out[0];
    embedding.in[EMBEDDING_TOKENS] = dense.in[DENSE_LENGTHS] = NULL;
    embedding.output_dtype = DTYPE_F32;
    dense.in[LINEAR_X] = graph_apply(graph, embedding, 0);
    look_up.in[EMBEDDING_WEIGHT] = dense.in[LINEAR_X] ? graph_apply(graph, dense, 0) : NULL;
    return look_up.in[EMBEDDING_WEIGHT] && graph_append(graph, look_up);
}

static bool all_readers_gain(const Op *ops, int count) {
    int readers = 0;
    for (const Op *op = ops + 1; op < ops + count; op++)
        for (int i = 0; i < OP_INPUTS; i++) {
            if (op->in[i] == ops->out[0] && !gains(ops, op))
                return false;
            readers += op->in[i] == ops->out[0];
        }
    return readers > 0;
}

bool graph_tabulate_words(Graph *graph) {
    const Op *ops = graph->ops;
    const int count = graph->op_count;
    if (!count || ops->type != &embedding_op || !all_readers_gain(ops, count))
        return true;
    for (int i = 0; i < graph->output_count; i++)
        if (tensor_owner(graph->outputs[i]) == ops->out[0])
            return true;
    graph->ops = NULL;
    graph->op_count = 0;
    bool ok = true;
    for (const Op *op = ops + 1; ok && op < ops + count; op++)
        ok = gains(ops, op) ? add_through_table(graph, *ops, *op) : graph_append(graph, *op);
    return ok;
}
