// A training step has two branches. The main one is the chain from the input to the loss and back. The side
// one has what nothing in that chain waits for: the gradients of parameters, their sums over ranks, and the
// updates. Small products then share the device, and updates use the memory bus while products compute.
#include <string.h>

#include "core/graph/program.h"
#include "core/ops/exchange.h"
#include "core/ops/update.h"

static bool is_weight_gradient(const Op *op) {
    return op->type->is_linear && !op->out[0];
}

// Exchanges end later than their ops do, so nothing passes one.
static bool must_follow(const Op *earlier, OpSpan updates) {
    bool follows = earlier->type == &exchange_op;
    for (int i = 0; !follows && i < updates.count; i++)
        follows = ops_conflict(earlier, &updates.ops[i], false);
    return follows;
}

// Updates go just after a weight gradient, where they come between no two ops that could share a kernel.
static int earliest_place(const Graph *graph, OpSpan updates, int first_update) {
    int place = first_update;
    for (int i = first_update - 1; i >= 0; i--) {
        place = is_weight_gradient(&graph->ops[i]) ? i + 1 : place;
        if (must_follow(&graph->ops[i], updates))
            break;
    }
    return place;
}

// The parameters lie in the order of their layers, so the last updates are the first that can move.
void graph_hoist_updates(Graph *graph) {
    Op *ops = graph->ops;
    int end = graph->op_count;
    while (end > 0 && ops[end - 1].type != &update_op)
        end--;
    int first = end;
    while (first > 0 && ops[first - 1].type == &update_op)
        first--;
    for (int64_t begin = end, values = 0; begin > first;) {
        values += tensor_count(ops[--begin].in[UPDATE_PARAMETERS]);
        if (values < UPDATE_BUCKET)
            continue;
        const int count = end - (int)begin,
                  place = earliest_place(graph, (OpSpan){ops + begin, count}, first);
        if (place == first)
            return;
        for (int i = 0; i < count; i++) {
            const Op update = ops[end - 1];
            memmove(ops + place + 1, ops + place, (size_t)(end - 1 - place) * sizeof update);
            ops[place] = update;
        }
        first += count;
        begin = end;
        values = 0;
    }
}

static bool is_gradient(const Tensor *tensor) {
    return tensor && (tensor->storage == STORAGE_GRADIENTS || tensor->storage == STORAGE_HALF_GRADIENTS);
}

// It makes an activation, or the gradient of one.
static bool is_in_chain(const Call *call) {
    for (const Op *op = call->op; op < call->op + call->op_count; op++)
        if (op->out[0] && op->out[0]->storage == STORAGE_ARENA && !is_gradient(op->in[0]))
            return true;
    return false;
}

// Once the chain has ended, the main branch is free to take the rest.
bool calls_choose_branches(CallList *list) {
    bool chain_goes_on = false, any = false;
    for (Call *call = list->calls + list->count - 1; call >= list->calls; call--) {
        bool in_chain = is_in_chain(call), on_gradients = false;
        for (int i = 0; i < OP_OPERANDS; i++)
            on_gradients |= is_gradient(op_operand(call->op, i));
        call->aside = chain_goes_on && !in_chain && on_gradients;
        chain_goes_on |= in_chain;
        any |= call->aside;
    }
    return any;
}

static bool meets_workspace(const Call *call, int64_t offset, int64_t bytes) {
    return call->workspace_bytes && bytes && offset < call->workspace_offset + call->workspace_bytes &&
           call->workspace_offset < offset + bytes;
}

static bool uses_workspace_of(const Call *user, const Call *owner) {
    for (const Op *op = user->op; op < user->op + user->op_count; op++)
        for (int i = 0; i < OP_OPERANDS; i++) {
            const Tensor *tensor = op_operand(op, i);
            if (tensor && tensor->storage == STORAGE_ARENA &&
                meets_workspace(owner, tensor->offset, tensor_bytes(tensor)))
                return true;
        }
    return meets_workspace(owner, user->workspace_offset, user->workspace_bytes);
}

static bool calls_conflict(const Call *first, const Call *second) {
    for (int i = 0; i < first->op_count; i++)
        for (int j = 0; j < second->op_count; j++)
            if (ops_conflict(&first->op[i], &second->op[j], true))
                return true;
    return uses_workspace_of(first, second) || uses_workspace_of(second, first);
}

// The links follow from the bytes that each call uses, so they are right whatever the plan shares.
void calls_link_branches(CallList *list) {
    int known[2] = {-1, -1}; // for each branch, the latest call of the other that it has waited for
    for (int i = 0; i < list->count; i++) {
        Call *call = &list->calls[i];
        for (int earlier = i - 1; earlier > known[call->aside]; earlier--)
            if (list->calls[earlier].aside != call->aside && calls_conflict(&list->calls[earlier], call)) {
                call->waits_for = &list->calls[earlier];
                list->calls[earlier].is_awaited = true;
                known[call->aside] = earlier;
            }
    }
}
