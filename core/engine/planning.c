// Compiles the passes that an engine's jobs can ask for.
#include "core/engine/engine.h"

#include <assert.h>

#include "core/engine/part_counts.h"
#include "core/engine/shard_exchanges.h"
#include "core/engine/step_passes.h"
#include "core/loader/padding.h"
#include "core/ops/dense.h"

void engine_choose_types(Engine *engine) {
    const DType dtype = activation_dtype(engine->backend);
    Graph *graph = &engine->network.model.graph;
    for (Op *op = graph->ops; op < graph->ops + graph->op_count; op++)
        op->output_dtype = dtype;
    engine->bytes[STORAGE_HALF_PARAMETERS] = dtype_is_half(dtype) ? engine->bytes[STORAGE_PARAMETERS] / 2 : 0;
}

// A product's gradients stay as it wrote them, unless those of another pass, rank or layer must be added to
// them. Every pass must choose alike, because the gradient's length is taken over both storages.
static void choose_gradient_types(Engine *engine, const Batching *batching) {
    Graph *graph = &engine->network.model.graph;
    const bool is_one_pass =
        batching->ranks <= 1 && batching_passes(batching, batching_largest_share(batching)) == 1;
    const int64_t bytes = is_one_pass ? engine->bytes[STORAGE_HALF_PARAMETERS] : 0;
    graph_count_readers(graph);
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++)
        for (int slot = LINEAR_WEIGHT; op->type->is_linear && slot <= LINEAR_BIAS && op->in[slot]; slot++)
            op->in[slot]->half_gradient = bytes && op->in[LINEAR_WEIGHT]->readers == 1;
    engine->bytes[STORAGE_HALF_GRADIENTS] = bytes;
}

Pass *engine_find_pass(const Engine *engine, PassKind kind) {
    for (int i = 0; i < engine->pass_count; i++) {
        const PassKind *own = &engine->passes[i]->kind;
        if (own->schema == kind.schema && own->samples == kind.samples && own->training == kind.training &&
            own->accumulates == kind.accumulates && own->updates == kind.updates &&
            own->frozen == kind.frozen && own->time == kind.time && own->shared_batch == kind.shared_batch)
            return engine->passes[i];
    }
    return NULL;
}

// A rewrite leaves no room for a side branch, which takes memory anyway.
static bool compile(Engine *engine, const LoaderJob *job, int first_sample, Pass *pass) {
    PassLayout layout = loader_layout(job);
    for (int i = 0; i < schema_count(job->schema); i++)
        layout.fields[i] += first_sample * field_bytes(&job->schema->fields[i]);
    const PassSetting setting = {.network = &engine->network,
                                 .backend = engine->backend,
                                 .schedule = job->schedule,
                                 .bytes = engine->bytes,
                                 .layout = &layout,
                                 .ranks = ranks_count(engine->ranks),
                                 .shards = engine->shards,
                                 .averages_views = engine->averages_views,
                                 .predicts = engine->predicts,
                                 .reviews = engine->review != NULL};
    engine->tuner.may_branch &= !engine->shards.mode && !engine->activation_budget;
    engine->tuner.keeps_ops_apart = engine->shards.mode == SHARD_ALL;
    return pass_build(&setting, pass) &&
           (engine->is_tuned ? tuner_compile(&engine->tuner, &pass->program, &pass->graph, engine->backend)
                             : program_compile(&pass->program, &pass->graph, engine->backend));
}

// The same on every rank.
static PassKind at_largest_size(const LoaderJob *job, PassKind kind) {
    kind.samples = batching_largest_pass(&job->batching);
    kind.time = schema_longest(job->schema);
    return kind;
}

// `all` adds about one forward pass. `auto` is the last way to fit, so it may add several.
static bool choose_order(Engine *engine, const Pass *pass, CallOrder *order) {
    const double most_work = engine->recompute == RECOMPUTE_ALL ? 0.35 : 1.5;
    const int64_t budget =
        max64(1, engine->activation_budget / (pass->graph.is_part ? engine->backend->threads : 1));
    const bool ok =
        recompute_choose(&engine->plan_pool, &pass->program.list, &pass->graph, budget, most_work, order);
    engine->keeps_to_budget &= order->fits;
    return ok;
}

// A call that runs again gathers its weights again, so under SHARD_ALL the ranks need one order for all
// sizes.
static bool choose_common_order(Engine *engine, const LoaderJob *job, bool frozen, CallOrder *order) {
    CallOrder *common = &engine->common_orders[frozen];
    Pool pool = {0};
    Pass largest = {
        .kind = at_largest_size(job, (PassKind){.schema = job->schema, .training = true, .frozen = frozen}),
        .graph.pool = &pool};
    const bool ok =
        common->count || (compile(engine, job, 0, &largest) && choose_order(engine, &largest, common));
    program_free(&largest.program);
    pool_free(&pool);
    *order = *common;
    return ok;
}

static bool recompute(Engine *engine, const LoaderJob *job, Pass *pass) {
    CallOrder order;
    const int64_t before = pass->program.arena_bytes;
    if (!(engine->shards.mode == SHARD_ALL ? choose_common_order(engine, job, pass->kind.frozen, &order)
                                           : choose_order(engine, pass, &order)))
        return false;
    assert(order.call_count <= pass->program.list.count);
    const bool ok = recompute_apply(&pass->program, &pass->graph, &order);
    pass->saved_bytes = before - pass->program.arena_bytes;
    pass->extra_work = order.extra_work;
    return ok;
}

static bool add_exchanges(Engine *engine, Pass *pass, bool is_empty) {
    const PassKind *kind = &pass->kind;
    const bool keeps_shares = engine->shards.mode == SHARD_ALL;
    return program_add_exchanges(&pass->program, &pass->graph,
                                 &(ExchangePlan){.model = &engine->network.model,
                                                 .shards = engine->shards,
                                                 .gathers = keeps_shares || !kind->accumulates,
                                                 .scatters = keeps_shares || kind->updates,
                                                 .accumulates = kind->accumulates,
                                                 .is_empty = is_empty});
}

static bool plan_parts(Engine *engine, const LoaderJob *job, Pass *pass, int count) {
    Pool *pool = &engine->plan_pool;
    const Backend *backend = engine->backend;
    PartList *list = &pass->parts;
    *list = (PartList){.parts = POOL_NEW(pool, PassPart, count),
                       .count = count,
                       .sum_count = engine->network.heads.count * SUM_COUNT,
                       .sum_bytes = round_up(sizeof(Sums), TENSOR_ALIGNMENT),
                       .gradient_bytes = engine->bytes[STORAGE_GRADIENTS]};
    if (!list->parts || !(pass->pieces = POOL_NEW(pool, Pass, count + 1)))
        return false;
    for (int i = 0; i < count; i++) {
        const Range samples = even_share(pass->kind.samples, count, i);
        Pass *part = &pass->pieces[i];
        *part = (Pass){.kind = pass->kind, .graph = {.pool = pool, .is_part = true}};
        part->kind.samples = (int)(samples.end - samples.begin);
        part->kind.updates = false;
        if (!compile(engine, job, (int)samples.begin, part) ||
            (engine->activation_budget && !recompute(engine, job, part)))
            return false;
        list->parts[i] = (PassPart){&part->program.list, (int)samples.begin};
        list->arena_bytes = max64(list->arena_bytes, round_up(part->program.arena_bytes, TENSOR_ALIGNMENT));
    }
    Pass *update = &pass->pieces[count];
    *update = (Pass){.kind = pass->kind, .graph.pool = pool};
    update->kind.samples = 0;
    engine->bytes[STORAGE_ARENA] = max64(engine->bytes[STORAGE_ARENA], backend->threads * list->arena_bytes);
    engine->bytes[STORAGE_PARTS] = max64(engine->bytes[STORAGE_PARTS], (count - 1) * part_bytes(list));
    return compile(engine, job, 0, update);
}

// With shards, a pass without samples is a full one of which only the exchanges and the update are left.
static bool plan_pass(Engine *engine, const LoaderJob *job, PassKind kind) {
    Pool *pool = &engine->plan_pool;
    const PassKind built = engine->shards.mode && !kind.samples ? at_largest_size(job, kind) : kind;
    Pass *pass = pool_copy(pool, &(Pass){.kind = built, .graph.pool = pool}, sizeof *pass);
    if (!pass || !POOL_APPEND(pool, engine->passes, engine->pass_count, pass) ||
        !compile(engine, job, 0, pass))
        return false;
    if (engine->activation_budget && built.training && built.samples && !recompute(engine, job, pass))
        return false;
    if (engine->shards.mode && !add_exchanges(engine, pass, !kind.samples))
        return false;
    pass->kind = kind;
    engine->bytes[STORAGE_ARENA] = max64(engine->bytes[STORAGE_ARENA], pass->program.arena_bytes);
    const int parts = count_parts(engine, job, kind);
    return parts == 1 || plan_parts(engine, job, pass, parts);
}

// Padded sequences have a program for each time that a pass can get, the longest first.
static bool plan_times(Engine *engine, const LoaderJob *job, PassKind kind) {
    const int longest = kind.time = kind.samples ? schema_longest(job->schema) : 0;
    if (engine_find_pass(engine, kind) || !(kind.samples || kind.training || engine->shards.mode))
        return true;
    for (; kind.time >= (longest > 0); kind.time--)
        if ((kind.time == longest || time_for_length(kind.time, longest) == kind.time) &&
            !plan_pass(engine, job, kind))
            return false;
    return true;
}

static bool plan_step(Engine *engine, const LoaderJob *job, StepPasses step) {
    for (int index = -step.idle_passes; index < step.passes; index++)
        if (!plan_times(engine, job, step_pass_kind(job, step, index)))
            return false;
    return true;
}

bool engine_plan(Engine *engine, const LoaderJob *job) {
    if (!engine->pass_count)
        engine->backend->loading = choose_loading(engine, job);
    engine_choose_types(engine);
    if (job->schedule) {
        update_reserve(job->schedule, engine->shards, engine->bytes);
        choose_gradient_types(engine, &job->batching);
    }
    engine->bytes[STORAGE_BATCH] += loader_bytes(engine->backend, job);
    // A full and a short batch, in the first epoch and in the first after the thaw.
    const int64_t per_epoch = batching_steps(&job->batching),
                  thaw = job->schedule ? job->schedule->frozen_steps : 0;
    for (int64_t start = thaw < job->steps.end ? thaw : 0;; start = 0) {
        StepPasses full = step_passes(job, engine->shards, 0),
                   last = step_passes(job, engine->shards, per_epoch - 1);
        full.frozen = last.frozen = start < thaw;
        if (!plan_step(engine, job, full) || !plan_step(engine, job, last))
            return false;
        if (start == 0)
            return true;
    }
}

void engine_forget_plans(Engine *engine) {
    for (int i = 0; i < engine->pass_count; i++) {
        Pass *pass = engine->passes[i];
        program_free(&pass->program);
        for (int piece = 0; pass->pieces && piece <= pass->parts.count; piece++)
            program_free(&pass->pieces[piece].program);
    }
    pool_free(&engine->plan_pool);
    engine->common_orders[0] = engine->common_orders[1] = (CallOrder){0};
    engine->keeps_to_budget = true;
    engine->passes = NULL;
    engine->pass_count = 0;
    engine->bytes[STORAGE_ARENA] = engine->bytes[STORAGE_BATCH] = engine->bytes[STORAGE_PARTS] = 0;
}
