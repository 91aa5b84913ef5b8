#include "core/engine/shard_exchanges.h"

#include "core/engine/exchanges.h"
#include "core/graph/rewrite.h"
#include "core/ops/copy.h"
#include "core/ops/pointwise.h"

// A parameter's whole room on its way.
typedef struct {
    int parameter;
    Storage storage;
    DType dtype;
    int call;      // that a gather must end before, or that a scatter starts after
    int number;    // among the pass's exchanges
    Tensor *whole; // NULL until it is needed
} Transfer;

// Those before `started` have been started, and those before `ended` waited for.
typedef struct {
    Transfer *items;
    int count, started, ended;
} Transfers;

// What is known of one parameter. The arrays are by whether it is read in 16 bits.
typedef struct {
    int64_t used_at[2]; // how many values had been gathered when it was last read; 0 before that
    Tensor *gathered[2];
    int scatter; // 1 + its place among those, or 0
} Usage;

typedef struct {
    Rewrite rewrite;
    const ExchangePlan *plan;
    Pool pool;
    int *by_offset, parameter_count; // the model's parameters without its statistics
    Usage *usages;
    Transfers gathers, scatters;
    int64_t window; // the values that may be under way in each direction, beside one parameter
    int exchanges;
} Sharder;

static bool add_exchange(Sharder *sharder, Transfer *transfer, ExchangeAttributes attributes) {
    const Op op = shard_exchange_of(sharder->rewrite.graph, transfer->whole, attributes);
    transfer->number = attributes.kind ? sharder->exchanges++ : transfer->number;
    return op.type && rewrite_add(&sharder->rewrite, op);
}

static bool await(Sharder *sharder, Transfer *transfer) {
    return add_exchange(
        sharder, transfer,
        (ExchangeAttributes){.waits = true, .pending = sharder->exchanges - 1 - transfer->number});
}

static const Parameter *parameter_of(const Sharder *sharder, const Transfer *transfer) {
    return &sharder->plan->model->parameters[transfer->parameter];
}

static bool is_weight(const Tensor *tensor) {
    return tensor && (tensor->storage == STORAGE_PARAMETERS || tensor->storage == STORAGE_HALF_PARAMETERS);
}

// The parameter that a tensor is, or is the 16-bit twin or the gradient of.
static int find_parameter(const Sharder *sharder, const Tensor *tensor) {
    const int64_t value = tensor->offset / dtype_bytes(tensor->dtype);
    int low = 0;
    for (int high = sharder->parameter_count; high - low > 1;) {
        const int middle = (low + high) / 2;
        if (parameter_room(&sharder->plan->model->parameters[sharder->by_offset[middle]]).begin <= value)
            low = middle;
        else
            high = middle;
    }
    return sharder->by_offset[low];
}

// Where only shares are kept, a gathered parameter is let go unless it is read again soon.
static bool note_read(Sharder *sharder, const Tensor *tensor, int call, int64_t *gathered) {
    const Transfer gather = {.parameter = find_parameter(sharder, tensor),
                             .storage = tensor->storage,
                             .dtype = tensor->dtype,
                             .call = call};
    const Parameter *parameter = parameter_of(sharder, &gather);
    int64_t *used_at = &sharder->usages[gather.parameter].used_at[dtype_is_half(tensor->dtype)];
    const bool is_needed = sharder->plan->shards.mode == SHARD_ALL
                               ? !*used_at || *gathered - *used_at > sharder->window
                               : !*used_at && parameter->tensor->trainable;
    *gathered += is_needed ? parameter->room : 0;
    *used_at = *gathered;
    return !is_needed || POOL_APPEND(&sharder->pool, sharder->gathers.items, sharder->gathers.count, gather);
}

// Going backwards finds the last op that writes each gradient, so the list is then turned round.
static bool list_scatters(Sharder *sharder, int barrier) {
    Transfers *scatters = &sharder->scatters;
    for (int index = barrier - 1; index >= 0; index--) {
        const Call *call = &sharder->rewrite.program->list.calls[index];
        for (int i = call->op_count * OP_OUTPUTS - 1; i >= 0; i--) {
            const Tensor *tensor = call->op[i / OP_OUTPUTS].out[i % OP_OUTPUTS];
            if (!tensor || tensor->storage != STORAGE_GRADIENTS)
                continue;
            const Transfer scatter = {
                .parameter = find_parameter(sharder, tensor), .storage = STORAGE_GRADIENTS, .call = index};
            if (!sharder->usages[scatter.parameter].scatter &&
                !POOL_APPEND(&sharder->pool, scatters->items, scatters->count, scatter))
                return false;
            sharder->usages[scatter.parameter].scatter = 1;
        }
    }
    for (int i = 0; i < scatters->count - 1 - i; i++) {
        const Transfer later = scatters->items[i];
        scatters->items[i] = scatters->items[scatters->count - 1 - i];
        scatters->items[scatters->count - 1 - i] = later;
    }
    for (int i = 0; i < scatters->count; i++)
        sharder->usages[scatters->items[i].parameter].scatter = 1 + i;
    return true;
}

static bool list_gathers(Sharder *sharder, int barrier) {
    int64_t gathered = 0;
    for (int index = 0; index < barrier; index++) {
        const Call *call = &sharder->rewrite.program->list.calls[index];
        for (const Op *op = call->op; op < call->op + call->op_count; op++)
            for (int slot = 0; slot < OP_INPUTS; slot++)
                if (is_weight(op->in[slot]) && !note_read(sharder, op->in[slot], index, &gathered))
                    return false;
    }
    return true;
}

// It lies in its storage or, where that has only shares, in the arena.
static Tensor *whole_of(Sharder *sharder, Transfer *transfer) {
    const Range room = parameter_room(parameter_of(sharder, transfer));
    const bool is_passing = holds_only_shares(sharder->plan->shards, transfer->storage);
    if (!transfer->whole)
        transfer->whole = graph_flat(sharder->rewrite.graph, is_passing ? STORAGE_ARENA : transfer->storage,
                                     transfer->dtype, room);
    return transfer->whole;
}

// This rank's share, where it is kept and where it lies in the whole.
static bool find_shares(Sharder *sharder, Transfer *transfer, Tensor **kept, Tensor **passing) {
    const Shards shards = sharder->plan->shards;
    Graph *graph = sharder->rewrite.graph;
    *kept = graph_flat(graph, transfer->storage, transfer->dtype,
                       own_share(shards, transfer->storage, parameter_room(parameter_of(sharder, transfer))));
    *passing = *kept && whole_of(sharder, transfer)
                   ? graph_view(graph, transfer->whole, (*kept)->shape, shards.rank * tensor_bytes(*kept))
                   : NULL;
    return *passing != NULL;
}

static bool start_gather(Sharder *sharder, Transfer *gather) {
    Op copy = {.type = &copy_op, .layer = "ranks"};
    return find_shares(sharder, gather, &copy.in[0], &copy.out[0]) &&
           (sharder->plan->shards.mode != SHARD_ALL || rewrite_add(&sharder->rewrite, copy)) &&
           add_exchange(sharder, gather, (ExchangeAttributes){.kind = EXCHANGE_GATHER});
}

static int64_t values_in(const Sharder *sharder, const Transfers *transfers, Range places) {
    int64_t values = 0;
    for (int64_t i = places.begin; i < places.end; i++)
        values += parameter_of(sharder, &transfers->items[i])->room;
    return values;
}

static bool gather_for(Sharder *sharder, int call) {
    Transfers *gathers = &sharder->gathers;
    int due = gathers->ended;
    while (due < gathers->count && gathers->items[due].call <= call)
        due++;
    for (int64_t ahead = values_in(sharder, gathers, (Range){due, gathers->started});
         gathers->started < gathers->count && ahead < sharder->window; gathers->started++) {
        if (!start_gather(sharder, &gathers->items[gathers->started]))
            return false;
        ahead += gathers->started < due ? 0 : parameter_of(sharder, &gathers->items[gathers->started])->room;
    }
    for (; gathers->ended < due; gathers->ended++) {
        Transfer *gather = &gathers->items[gathers->ended];
        sharder->usages[gather->parameter].gathered[dtype_is_half(gather->dtype)] = gather->whole;
        if (!await(sharder, gather))
            return false;
    }
    return true;
}

static bool end_scatter(Sharder *sharder, Transfer *scatter) {
    const bool adds = sharder->plan->accumulates;
    Op op = {.type = adds ? &pointwise_op : &copy_op, .layer = "ranks"};
    if (!await(sharder, scatter) || !find_shares(sharder, scatter, &op.out[0], &op.in[0]))
        return false;
    op.in[OP_ADDEND] = adds ? op.out[0] : NULL;
    return rewrite_add(&sharder->rewrite, op);
}

// In the arena, a room's padding holds whatever was there before.
static bool scatter_after(Sharder *sharder, int call, bool is_last) {
    Transfers *scatters = &sharder->scatters;
    const bool is_passing = sharder->plan->shards.mode == SHARD_ALL, is_empty = sharder->plan->is_empty;
    for (; scatters->started < scatters->count && scatters->items[scatters->started].call == call;
         scatters->started++) {
        Transfer *scatter = &scatters->items[scatters->started];
        const Range kept = {0, is_empty ? 0 : tensor_count(parameter_of(sharder, scatter)->tensor)};
        if (!whole_of(sharder, scatter) ||
            !add_exchange(sharder, scatter,
                          (ExchangeAttributes){
                              .clears = is_passing || is_empty, .kept = kept, .kind = EXCHANGE_SCATTER}))
            return false;
    }
    while (is_passing && scatters->ended < scatters->started &&
           (is_last ||
            values_in(sharder, scatters, (Range){scatters->ended + 1, scatters->started}) >= sharder->window))
        if (!end_scatter(sharder, &scatters->items[scatters->ended++]))
            return false;
    return true;
}

// Points an operand that is a weight or its gradient at the whole one in the arena.
static bool redirect(Sharder *sharder, Tensor **operand) {
    if (!is_weight(*operand) && (!*operand || (*operand)->storage != STORAGE_GRADIENTS))
        return true;
    const Usage *usage = &sharder->usages[find_parameter(sharder, *operand)];
    Tensor *whole = is_weight(*operand) ? usage->gathered[dtype_is_half((*operand)->dtype)]
                                        : whole_of(sharder, &sharder->scatters.items[usage->scatter - 1]);
    *operand = whole ? graph_view(sharder->rewrite.graph, whole, (*operand)->shape, 0) : NULL;
    return *operand != NULL;
}

static bool keep_call(Sharder *sharder, int index) {
    Op *ops = rewrite_keep(&sharder->rewrite, index);
    const int count = ops && sharder->plan->shards.mode == SHARD_ALL
                          ? sharder->rewrite.program->list.calls[index].op_count
                          : 0;
    for (Op *op = ops; op < ops + count; op++)
        for (int i = 0; i < OP_OPERANDS; i++)
            if (!redirect(sharder, i < OP_INPUTS ? &op->in[i] : &op->out[i - OP_INPUTS]))
                return false;
    return ops != NULL;
}

static bool add_exchanges(Sharder *sharder) {
    const ExchangePlan *plan = sharder->plan;
    const CallList *list = &sharder->rewrite.program->list;
    int barrier = 0;
    while (list->calls[barrier].op->type != &exchange_op)
        barrier++;
    for (int i = 0; i < plan->model->parameter_count; i++)
        if (plan->model->parameters[i].tensor->storage == STORAGE_PARAMETERS)
            sharder->by_offset[sharder->parameter_count++] = i;
    if ((plan->gathers && !list_gathers(sharder, barrier)) ||
        (plan->scatters && !list_scatters(sharder, barrier)))
        return false;
    for (int index = 0; index < barrier; index++)
        if (!gather_for(sharder, index) || (!plan->is_empty && !keep_call(sharder, index)) ||
            !scatter_after(sharder, index, index == barrier - 1))
            return false;
    for (int index = barrier; index < list->count; index++)
        if (!rewrite_keep(&sharder->rewrite, index))
            return false;
    return rewrite_finish(&sharder->rewrite);
}

bool program_add_exchanges(Program *program, Graph *graph, const ExchangePlan *plan) {
    enum { WINDOWS_IN_MODEL = 32 };
    Sharder sharder = {.rewrite = {.program = program, .graph = graph},
                       .plan = plan,
                       .window = divide_up(plan->model->values[STORAGE_PARAMETERS], WINDOWS_IN_MODEL)};
    sharder.by_offset = POOL_NEW(&sharder.pool, int, plan->model->parameter_count);
    sharder.usages = POOL_NEW(&sharder.pool, Usage, plan->model->parameter_count);
    const bool ok = sharder.by_offset && sharder.usages && add_exchanges(&sharder);
    pool_free(&sharder.pool);
    return ok;
}
