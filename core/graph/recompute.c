// Each further run of a call gets tensors of its own, and later calls read the latest. The memory plan then
// frees the earlier ones by itself.
//
// A run may come after some updates, but never after that of its own weights, which waits for the gradients
// of all that depends on them.
#include "core/graph/recompute.h"

#include "core/graph/rewrite.h"
#include "core/ops/copy.h"

typedef struct {
    Rewrite rewrite;
    int *runs_left;   // by call
    bool *has_run;    // by call
    Tensor **latest;  // by id: what stands for an arena tensor now; NULL for itself
    Tensor **earlier; // by op and input: the state that its first run found, if it rewrites that
    const Op *first_op;
} Repeater;

// It keeps the count of readers, so that a kernel stores what it stored before.
static Tensor *new_like(Graph *graph, const Tensor *tensor) {
    Tensor like = tensor_like(tensor);
    like.readers = tensor->readers;
    return graph_tensor(graph, like);
}

static Tensor *add_copy(Repeater *repeater, Tensor *from, const char *layer) {
    Tensor *to = new_like(repeater->rewrite.graph, from);
    const Op copy = {.type = &copy_op, .in = {from}, .out = {to}, .layer = layer};
    return to && rewrite_add(&repeater->rewrite, copy) ? to : NULL;
}

// Running statistics and carried state must move only once, so further runs work on copies of what the first
// one found. `states` gets those, by op and input. The last run needs no copy of the copy.
static bool copy_states(Repeater *repeater, int index, Tensor *(*states)[OP_INPUTS]) {
    const Call *call = &repeater->rewrite.program->list.calls[index];
    const bool is_first = !repeater->has_run[index], is_last = !repeater->runs_left[index];
    for (const Op *op = call->op; op < call->op + call->op_count; op++)
        for (int slot = 0; slot < OP_INPUTS; slot++) {
            if (!op->in[slot] || !op_writes(op, slot))
                continue;
            Tensor **earlier = &repeater->earlier[(op - repeater->first_op) * OP_INPUTS + slot];
            Tensor *source = is_first ? op->in[slot] : *earlier;
            Tensor *copy = is_last ? source : add_copy(repeater, source, op->layer);
            if (!copy)
                return false;
            if (is_first)
                *earlier = copy;
            else
                states[op - call->op][slot] = copy;
        }
    return true;
}

static bool read_latest(Repeater *repeater, Tensor **input) {
    Tensor *latest = *input ? repeater->latest[tensor_owner(*input)->id] : NULL;
    if (latest)
        *input = (*input)->viewed ? graph_view(repeater->rewrite.graph, latest, (*input)->shape, 0) : latest;
    return !latest || *input;
}

static bool add_run(Repeater *repeater, int index) {
    Tensor *states[MOST_FUSED_OPS][OP_INPUTS] = {0};
    repeater->runs_left[index]--;
    Op *ops = copy_states(repeater, index, states) ? rewrite_keep(&repeater->rewrite, index) : NULL;
    for (Op *op = ops; ops && op < ops + repeater->rewrite.program->list.calls[index].op_count; op++) {
        for (int slot = 0; slot < OP_INPUTS; slot++) {
            if (!read_latest(repeater, &op->in[slot]))
                return false;
            op->in[slot] = states[op - ops][slot] ? states[op - ops][slot] : op->in[slot];
        }
        for (Tensor **output = op->out; repeater->has_run[index] && output < op->out + OP_OUTPUTS; output++) {
            Tensor **latest = *output ? &repeater->latest[(*output)->id] : NULL;
            if (latest && !(*output = *latest = new_like(repeater->rewrite.graph, *output)))
                return false;
        }
    }
    repeater->has_run[index] = true;
    return ops != NULL;
}

bool recompute_apply(Program *program, Graph *graph, const CallOrder *order) {
    const int calls = program->list.count;
    Pool pool = {0};
    Repeater repeater = {.rewrite = {.program = program, .graph = graph},
                         .runs_left = POOL_NEW(&pool, int, calls),
                         .has_run = POOL_NEW(&pool, bool, calls),
                         .latest = POOL_NEW(&pool, Tensor *, graph->tensor_count),
                         .earlier = POOL_NEW(&pool, Tensor *, (int64_t)graph->op_count * OP_INPUTS),
                         .first_op = graph->ops};
    bool ok = repeater.runs_left && repeater.has_run && repeater.latest && repeater.earlier;
    for (int i = 0; ok && i < order->count; i++)
        repeater.runs_left[order->calls[i]]++;
    for (int i = 0; ok && i < order->count; i++)
        ok = add_run(&repeater, order->calls[i]);
    for (int index = order->call_count; ok && index < calls; index++)
        ok = rewrite_keep(&repeater.rewrite, index) != NULL;
    pool_free(&pool);
    return ok && rewrite_finish(&repeater.rewrite);
}
