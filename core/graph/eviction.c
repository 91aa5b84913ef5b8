// Chooses what to make again by a dry run with a cache of activations, as Dynamic Tensor Rematerialization
// does (Kirisame and others, 2021). When the cache is full, the value goes that is cheapest to make again for
// the memory and the time that it frees. Here the future is known, so the time is that until the next use.
#include "core/graph/recompute.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum { NEVER = INT_MAX };

// An arena tensor.
typedef struct {
    int64_t bytes;
    int producer, first_use;

    bool is_held;
    int pins, next_use; // by a call's first run
    int needed;         // that, or sooner where a dropped value will be made from it
    double dependents;  // the work of the longest chain of such values
} Value;

typedef struct {
    int value, next_use; // the one after this
    bool was_held;
} Use;

typedef struct {
    Use *inputs;
    int *outputs;
    int input_count, output_count;
    double work;
    double chain; // with that of the longest chain of dropped values before it
} Step;

// No one rule is best. The first finds small budgets, and the last spends the least on large ones.
typedef struct {
    double dependents; // how much they count
    int horizon;       // a value that is needed later than this is worth no more to drop
} Rule;

static const Rule rules[] = {{1, NEVER}, {0.25, 64}, {0, 8}};

typedef struct {
    Pool pool;
    Value *values;
    Step *steps;
    int value_count, step_count;
    int forward_steps; // only these can run again
    double all_work;

    Rule rule;
    int64_t budget, held;
    double work_left;
    int now;
    int *order, order_count, order_room;
} DryRun;

// A device moves a byte in about the time of this many FLOPs.
static double work_of(const Call *call) {
    const double flops_for_byte = 20;
    double work = flops_for_byte * (double)span_bytes(call_span(call));
    for (int i = 0; i < call->op_count; i++)
        work += op_flops(&call->op[i]);
    return work + 1;
}

// The forward pass ends at a loss, or at the first op that writes a gradient.
static bool is_repeatable(const Op *op) {
    for (int i = OP_INPUTS; i < OP_OPERANDS; i++)
        if (op_operand(op, i) && !op_arena_operand(op, i))
            return false;
    return !op->type->is_loss;
}

static bool add_operand(DryRun *run, int index, const Tensor *tensor, bool is_output) {
    Step *step = &run->steps[index];
    Value *value = &run->values[tensor->id];
    if (is_output && !value->bytes) {
        *value = (Value){
            .bytes = round_up(tensor_bytes(tensor), TENSOR_ALIGNMENT), .producer = index, .first_use = NEVER};
        return POOL_APPEND(&run->pool, step->outputs, step->output_count, tensor->id);
    }
    for (int i = 0; i < step->input_count; i++)
        if (step->inputs[i].value == tensor->id)
            return true;
    return value->producer == index ||
           POOL_APPEND(&run->pool, step->inputs, step->input_count, (Use){tensor->id});
}

static bool describe(DryRun *run, const CallList *list, const Graph *graph) {
    run->value_count = graph->tensor_count;
    run->forward_steps = run->step_count = list->count;
    run->values = POOL_NEW(&run->pool, Value, run->value_count);
    run->steps = POOL_NEW(&run->pool, Step, run->step_count);
    if (!run->values || !run->steps)
        return false;
    for (int index = 0; index < list->count; index++) {
        const Call *call = &list->calls[index];
        for (const Op *op = call->op; op < call->op + call->op_count; op++) {
            if (!is_repeatable(op) && index < run->forward_steps)
                run->forward_steps = index;
            for (int i = 0; i < OP_OPERANDS; i++)
                if (op_arena_operand(op, i) &&
                    !add_operand(run, index, op_arena_operand(op, i), i >= OP_INPUTS))
                    return false;
        }
        run->steps[index].work = work_of(call);
        run->all_work += run->steps[index].work;
    }
    for (int index = list->count - 1; index >= 0; index--)
        for (Use *use = run->steps[index].inputs;
             use < run->steps[index].inputs + run->steps[index].input_count; use++) {
            use->next_use = run->values[use->value].first_use;
            run->values[use->value].first_use = index;
        }
    return true;
}

static void drop(DryRun *run, Value *value) {
    run->held -= value->is_held ? value->bytes : 0;
    value->is_held = false;
}

// Brings `chain`, `needed` and `dependents` up to date for the steps before `end`.
static void weigh(DryRun *run, int end) {
    for (Step *step = run->steps; step < run->steps + end; step++) {
        double before = 0;
        for (const Use *use = step->inputs; use < step->inputs + step->input_count; use++)
            if (!run->values[use->value].is_held)
                before = fmax(before, run->steps[run->values[use->value].producer].chain);
        step->chain = step->work + before;
        for (int i = 0; i < step->output_count; i++) {
            Value *value = &run->values[step->outputs[i]];
            value->needed = value->next_use;
            value->dependents = 0;
        }
    }
    for (const Step *step = run->steps + end - 1; step >= run->steps; step--) {
        int needed = NEVER;
        double after = 0;
        for (int i = 0; i < step->output_count; i++) {
            const Value *value = &run->values[step->outputs[i]];
            needed = !value->is_held && value->needed < needed ? value->needed : needed;
            after = value->is_held ? after : fmax(after, value->dependents);
        }
        for (const Use *use = step->inputs; needed != NEVER && use < step->inputs + step->input_count;
             use++) {
            Value *value = &run->values[use->value];
            value->needed = needed < value->needed ? needed : value->needed;
            value->dependents = fmax(value->dependents, step->work + after);
        }
    }
}

// Drops all that nothing needs or, where there is none, one value. False if none can go.
static bool evict(DryRun *run) {
    const int end = (int)min64(run->now, run->forward_steps);
    const int64_t held = run->held;
    Value *cheapest = NULL;
    double lowest = INFINITY;
    weigh(run, end);
    for (const Step *step = run->steps; step < run->steps + end; step++)
        for (int i = 0; i < step->output_count; i++) {
            Value *value = &run->values[step->outputs[i]];
            if (!value->is_held || value->pins)
                continue;
            if (value->needed == NEVER) {
                drop(run, value);
                continue;
            }
            const double freed = (double)value->bytes *
                                 (double)clamp64(value->needed - run->now + 1, 1, run->rule.horizon),
                         price = (step->chain + run->rule.dependents * value->dependents) / freed;
            cheapest = price < lowest ? value : cheapest;
            lowest = fmin(price, lowest);
        }
    if (cheapest && run->held == held)
        drop(run, cheapest);
    return run->held < held;
}

static bool run_step(DryRun *run, int index);

// Those that were dropped come first. Holding the others through a long chain could take all the budget.
static bool pin_inputs(DryRun *run, const Step *step) {
    for (Use *use = step->inputs; use < step->inputs + step->input_count; use++)
        use->was_held = run->values[use->value].is_held;
    for (int held = 0; held < 2; held++)
        for (const Use *use = step->inputs; use < step->inputs + step->input_count; use++) {
            Value *value = &run->values[use->value];
            if (use->was_held != held)
                continue;
            if (!value->is_held && !run_step(run, value->producer))
                return false;
            value->pins++;
        }
    return true;
}

// False where the budget or the work runs out.
static bool run_step(DryRun *run, int index) {
    const Step *step = &run->steps[index];
    int64_t bytes = 0;
    if (!pin_inputs(run, step))
        return false;
    for (int i = 0; i < step->output_count; i++) {
        drop(run, &run->values[step->outputs[i]]);
        bytes += run->values[step->outputs[i]].bytes;
    }
    while (run->held + bytes > run->budget)
        if (!evict(run))
            return false;
    for (int i = 0; i < step->output_count; i++)
        run->values[step->outputs[i]].is_held = true;
    run->held += bytes;
    for (int i = 0; i < step->input_count; i++)
        run->values[step->inputs[i].value].pins--;
    run->work_left -= index < run->now ? step->work : 0;
    run->order[run->order_count++] = index;
    return run->work_left >= 0 && run->order_count < run->order_room;
}

// What the forward pass made stays after its last use, in case a dropped value can be made from it.
static void finish_step(DryRun *run, const Step *step) {
    for (const Use *use = step->inputs; use < step->inputs + step->input_count; use++) {
        Value *value = &run->values[use->value];
        value->next_use = use->next_use;
        if (value->next_use == NEVER && value->producer >= run->forward_steps)
            drop(run, value);
    }
    for (int i = 0; run->now >= run->forward_steps && i < step->output_count; i++)
        if (run->values[step->outputs[i]].next_use == NEVER)
            drop(run, &run->values[step->outputs[i]]);
}

// Returns the extra work, or infinity.
static double try_budget(DryRun *run, Rule rule, int64_t budget, double most_work) {
    for (Value *value = run->values; value < run->values + run->value_count; value++)
        *value = (Value){.bytes = value->bytes,
                         .producer = value->producer,
                         .first_use = value->first_use,
                         .next_use = value->first_use};
    run->rule = rule;
    run->budget = budget;
    run->work_left = most_work;
    run->held = run->order_count = 0;
    for (run->now = 0; run->now < run->step_count; run->now++) {
        if (!run_step(run, run->now))
            return INFINITY;
        finish_step(run, &run->steps[run->now]);
    }
    return most_work - run->work_left;
}

static bool can_keep_to(DryRun *run, int64_t budget, double most_work) {
    for (int i = 0; i < COUNT_OF(rules); i++)
        if (isfinite(try_budget(run, rules[i], budget, most_work)))
            return true;
    return false;
}

// A budget may be met by luck where a slightly larger one is not, so the first miss does not end the search.
static int64_t least_budget(DryRun *run, double most_work) {
    enum { PATIENCE = 4 };
    int64_t least = 0;
    for (int i = 0; i < run->value_count; i++)
        least += run->values[i].bytes;
    while (can_keep_to(run, least * 2 / 3, most_work))
        least = least * 2 / 3;
    for (int64_t budget = least, misses = 0; misses < PATIENCE;) {
        budget = budget * 15 / 16;
        misses = can_keep_to(run, budget, most_work) ? 0 : misses + 1;
        least = misses ? least : budget;
    }
    return least;
}

static bool try_rules(DryRun *run, int64_t budget, double most_work, CallOrder *order) {
    bool fits = false;
    for (int i = 0; i < COUNT_OF(rules) && (!fits || most_work > 0); i++) {
        const double work = try_budget(run, rules[i], budget, most_work);
        if (isinf(work))
            continue;
        fits = true;
        most_work = work;
        order->count = run->order_count;
        order->extra_work = work / run->all_work;
        memcpy(order->calls, run->order, (size_t)run->order_count * sizeof *order->calls);
    }
    return fits;
}

bool recompute_choose(Pool *pool, const CallList *list, const Graph *graph, int64_t budget, double most_work,
                      CallOrder *order) {
    DryRun run = {.order_room = (int)((4 + 4 * most_work) * list->count)};
    *order = (CallOrder){.calls = POOL_NEW(pool, int, run.order_room), .call_count = list->count};
    run.order = POOL_NEW(&run.pool, int, run.order_room);
    const bool ok = order->calls && run.order && describe(&run, list, graph);
    most_work *= run.all_work;
    order->fits = ok && try_rules(&run, budget, most_work, order);
    if (ok && !order->fits)
        try_rules(&run, least_budget(&run, most_work), most_work, order);
    pool_free(&run.pool);
    return ok;
}
