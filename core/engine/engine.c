#include "core/engine/engine.h"

#include <assert.h>
#include <string.h>

#include "core/loader/padding.h"
#include "core/ops/dense.h"

// Training and evaluation each have this much.
static int64_t carried_bytes(const Engine *engine) {
    return round_up(engine->network.model.values[STORAGE_CARRIED] * (int64_t)sizeof(float), TENSOR_ALIGNMENT);
}

bool engine_build(Engine *engine, const Blueprint *blueprint) {
    const Network *network = &engine->network;
    if (!network_build(&engine->network, blueprint))
        return false;
    engine->bytes[STORAGE_CARRIED] = 2 * carried_bytes(engine);
    engine->bytes[STORAGE_PARAMETERS] = network->model.values[STORAGE_PARAMETERS] * (int64_t)sizeof(float);
    engine->bytes[STORAGE_STATISTICS] = network->model.values[STORAGE_STATISTICS] * (int64_t)sizeof(float);
    engine->bytes[STORAGE_CONSTANTS] = network->constant_bytes;
    engine->bytes[STORAGE_METRICS] =
        confusion_offset(&network->heads, engine->predicts ? 0 : network->heads.count);
    return true;
}

// Gives the activations their type, and makes room for the weights in it.
static void choose_activation_type(Engine *engine) {
    const DType dtype = activation_dtype(engine->backend->precision);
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

// This rank's part of a step.
typedef struct {
    int samples, passes;
    bool frozen;
    int shared_batch;
} Share;

static Share share_of(const LoaderJob *job, int64_t step) {
    int batch = batching_samples(&job->batching, step);
    Range own = batching_share(&job->batching, batch, job->batching.rank);
    int samples = (int)(own.end - own.begin);
    bool frozen = job->schedule && step < job->schedule->frozen_steps;
    return (Share){samples, batching_passes(&job->batching, samples), frozen,
                   job->batching.ranks > 1 ? batch : 0};
}

static PassKind kind_of_pass(const LoaderJob *job, Share share, int index) {
    Range part = even_share(share.samples, share.passes, index);
    bool training = job->schedule != NULL, updates = training && index == share.passes - 1;
    return (PassKind){.schema = job->schema,
                      .samples = (int)(part.end - part.begin),
                      .training = training,
                      .accumulates = training && index > 0,
                      .updates = updates,
                      .frozen = share.frozen,
                      .shared_batch = updates ? share.shared_batch : 0};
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

static bool plan_pass(Engine *engine, const LoaderJob *job, PassKind kind) {
    Pool *pool = &engine->plan_pool;
    const PassLayout layout = loader_layout(job);
    const PassSetting setting = {.network = &engine->network,
                                 .backend = engine->backend,
                                 .schedule = job->schedule,
                                 .bytes = engine->bytes,
                                 .layout = &layout,
                                 .ranks = ranks_count(engine->ranks),
                                 .averages_views = engine->averages_views,
                                 .predicts = engine->predicts};
    Pass *pass = pool_copy(pool, &(Pass){.kind = kind, .graph.pool = pool}, sizeof *pass);
    if (!pass || !POOL_APPEND(pool, engine->passes, engine->pass_count, pass) || !pass_build(&setting, pass))
        return false;
    if (!(engine->is_tuned ? tuner_compile(&engine->tuner, &pass->program, &pass->graph, engine->backend)
                           : program_compile(&pass->program, &pass->graph, engine->backend)))
        return false;
    engine->bytes[STORAGE_ARENA] = max64(engine->bytes[STORAGE_ARENA], pass->program.arena_bytes);
    return true;
}

// Padded sequences have a program for each time that a pass can get, the longest first.
static bool plan_share(Engine *engine, const LoaderJob *job, Share share) {
    const int longest = share.samples ? schema_longest(job->schema) : 0;
    for (int index = 0; index < share.passes && (share.samples || job->schedule); index++) {
        PassKind kind = kind_of_pass(job, share, index);
        kind.time = longest;
        if (engine_find_pass(engine, kind))
            continue;
        if (!plan_pass(engine, job, kind))
            return false;
        for (int length = longest - 1; length > 0; length--)
            if (time_for_length(length, longest) == length && (kind.time = length) &&
                !plan_pass(engine, job, kind))
                return false;
    }
    return true;
}

// A core loads a byte in about the time of 40 FLOPs, and a step is three times its forward FLOPs. Loading
// counts as hard once it takes a third of the time that the threads together compute for.
static bool loading_needs_core(const Engine *engine, const LoaderJob *job) {
    double loading = 40.0 * (double)schema_bytes(job->schema, job->schema->inputs);
    return 3 * loading > 3 * network_forward_flops(&engine->network) / engine->backend->threads;
}

bool engine_plan(Engine *engine, const LoaderJob *job) {
    if (!engine->pass_count)
        engine->backend->spares_core = loading_needs_core(engine, job);
    choose_activation_type(engine);
    if (job->schedule) {
        update_reserve(job->schedule, engine->bytes);
        choose_gradient_types(engine, &job->batching);
    }
    engine->bytes[STORAGE_BATCH] += loader_bytes(engine->backend, job);
    // A full and a short batch, in the first epoch and in the first after the thaw.
    const int64_t per_epoch = batching_steps(&job->batching),
                  thaw = job->schedule ? job->schedule->frozen_steps : 0;
    for (int64_t start = thaw < job->steps.end ? thaw : 0;; start = 0) {
        Share full = share_of(job, 0), last = share_of(job, per_epoch - 1);
        full.frozen = last.frozen = start < thaw;
        if (!plan_share(engine, job, full) || !plan_share(engine, job, last))
            return false;
        if (start == 0)
            return true;
    }
}

void engine_forget_plans(Engine *engine) {
    for (int i = 0; i < engine->pass_count; i++)
        program_free(&engine->passes[i]->program);
    pool_free(&engine->plan_pool);
    engine->passes = NULL;
    engine->pass_count = 0;
    engine->bytes[STORAGE_ARENA] = engine->bytes[STORAGE_BATCH] = 0;
}

int64_t engine_bytes(const Engine *engine) {
    int64_t total = 0;
    for (Storage storage = 0; storage < STORAGE_COUNT; storage++)
        total += engine->bytes[storage];
    return total;
}

static bool is_limited(const Engine *engine) {
    return engine->memory_limit &&
           engine->memory_limit - engine->reserved_bytes < engine->backend->memory_bytes;
}

int64_t engine_budget(const Engine *engine) {
    return is_limited(engine) ? max64(0, engine->memory_limit - engine->reserved_bytes)
                              : engine->backend->memory_bytes;
}

bool engine_check_fits(Engine *engine) {
    const int64_t needed = engine_bytes(engine), budget = engine_budget(engine);
    const int64_t fixed = needed - engine->bytes[STORAGE_ARENA] - engine->bytes[STORAGE_BATCH];
    const int samples = engine->pass_count ? engine->passes[0]->kind.samples : 0;
    engine->out_of_memory = needed > budget;
    if (!engine->out_of_memory)
        return true;
    refuse("out of memory: this needs %s (%s bytes), but ", format_bytes(needed).text,
           format_count(needed).text);
    error_append(is_limited(engine) ? "memory_limit leaves %s %s (%s bytes). "
                                    : "%s has %s (%s bytes) free. ",
                 engine->backend->name, format_bytes(budget).text, format_count(budget).text);
    if (fixed >= budget)
        error_append("The weights and the optimizer alone need %s", format_bytes(fixed).text);
    else if (samples > 2)
        error_append("That is for passes of %d samples; a lower micro_batch, or micro_batch=auto, needs less",
                     samples);
    else
        error_append("That is for passes of only %d, so it takes a smaller model or smaller samples",
                     samples);
    return false;
}

bool engine_allocate(Engine *engine) {
    Backend *backend = engine->backend;
    choose_activation_type(engine);
    if (!engine_check_fits(engine))
        return false;
    for (Storage storage = 0; storage < STORAGE_COUNT; storage++) {
        if (storage == STORAGE_BATCH || engine->memory.base[storage] ||
            (storage == STORAGE_ARENA && !engine->pass_count))
            continue;
        engine->memory.base[storage] = backend->allocate(backend, engine->bytes[storage]);
        if (!engine->memory.base[storage])
            return false;
    }
    return backend->write(backend, engine->memory.base[STORAGE_CONSTANTS], engine->network.constants,
                          engine->bytes[STORAGE_CONSTANTS]) &&
           engine_write_scaler(engine, (float[SCALER_COUNT]){[SCALER_SCALE] = FIRST_LOSS_SCALE});
}

void engine_free(Engine *engine) {
    for (Storage storage = 0; storage < STORAGE_COUNT; storage++)
        if (storage != STORAGE_BATCH && engine->memory.base[storage])
            engine->backend->release(engine->backend, engine->memory.base[storage], engine->bytes[storage]);
    engine_forget_plans(engine);
    tuner_close(&engine->tuner);
    network_free(&engine->network);
    pool_free(&engine->pool);
    *engine = (Engine){0};
}

Storage engine_validated(const Engine *engine, Storage storage) {
    if (!engine->bytes[STORAGE_AVERAGE_PARAMETERS])
        return storage;
    return storage == STORAGE_PARAMETERS ? STORAGE_AVERAGE_PARAMETERS : STORAGE_AVERAGE_STATISTICS;
}

bool engine_write_weights(Engine *engine, void *device, const void *host, int64_t bytes) {
    engine->rounded_from = NULL;
    return engine->backend->write(engine->backend, device, host, bytes);
}

// The update keeps the 16-bit weights in step. So they are made here only at the start, and as validation
// turns to the averaged weights and back.
bool engine_run(Engine *engine, Pass *pass, const Memory *memory) {
    Backend *backend = engine->backend;
    const void *parameters = memory->base[STORAGE_PARAMETERS];
    if (engine->bytes[STORAGE_HALF_PARAMETERS] && engine->rounded_from != parameters &&
        !backend->round_weights(backend, memory->base[STORAGE_HALF_PARAMETERS], parameters,
                                engine->network.model.values[STORAGE_PARAMETERS]))
        return false;
    engine->rounded_from = parameters;
    return program_run(&pass->program, memory);
}

bool engine_step(Engine *engine, Loader *loader, int64_t step) {
    const LoaderJob *job = loader_job(loader);
    Share share = share_of(job, step);
    Memory memory = engine->memory;
    if (!job->schedule) {
        memory.base[STORAGE_PARAMETERS] = memory.base[engine_validated(engine, STORAGE_PARAMETERS)];
        memory.base[STORAGE_STATISTICS] = memory.base[engine_validated(engine, STORAGE_STATISTICS)];
        memory.base[STORAGE_CARRIED] = (char *)memory.base[STORAGE_CARRIED] + carried_bytes(engine);
    }
    for (int index = 0; index < share.passes; index++) {
        memory.base[STORAGE_BATCH] = loader_next(loader);
        if (!memory.base[STORAGE_BATCH])
            return false;
        PassKind kind = kind_of_pass(job, share, index);
        kind.time = schema_longest(job->schema) ? loader_time(loader) : 0;
        Pass *pass = engine_find_pass(engine, kind);
        assert(pass || (!kind.training && !kind.samples)); // an empty share needs no evaluating
        engine->mid_step = true;
        if (pass && !engine_run(engine, pass, &memory))
            return false;
    }
    engine->mid_step = false;
    return true;
}

bool engine_share(Engine *engine, Storage storage) {
    enum { PIECE_BYTES = 4 << 20 };
    Backend *backend = engine->backend;
    const int64_t total = ranks_count(engine->ranks) > 1 ? engine->bytes[storage] : 0;
    Pool pool = {0};
    char *piece = POOL_NEW(&pool, char, min64(total, PIECE_BYTES));
    bool ok = piece != NULL, leads = ranks_leads(engine->ranks);
    for (int64_t done = 0; ok && done < total; done += PIECE_BYTES) {
        char *device = (char *)engine->memory.base[storage] + done;
        int64_t bytes = min64(PIECE_BYTES, total - done);
        ok = (!leads || backend->read(backend, piece, device, bytes)) &&
             ranks_broadcast(engine->ranks, piece, bytes) &&
             (leads || engine_write_weights(engine, device, piece, bytes));
    }
    pool_free(&pool);
    return ok;
}

static char *metrics_at(const Engine *engine, int64_t offset) {
    return (char *)engine->memory.base[STORAGE_METRICS] + offset;
}

bool engine_take_sums(Engine *engine, Sums *sums) {
    Backend *backend = engine->backend;
    const int64_t count = (int64_t)engine->network.heads.count * SUM_COUNT,
                  bytes = count * (int64_t)sizeof(double);
    static const Sums zeros;
    *sums = zeros;
    return backend->read(backend, sums, metrics_at(engine, 0), bytes) &&
           backend->write(backend, metrics_at(engine, 0), &zeros, bytes) &&
           ranks_sum(engine->ranks, (double *)sums, count);
}

static bool take_confusion(Engine *engine, int64_t offset, int64_t bytes) {
    Backend *backend = engine->backend;
    const int64_t cells = bytes / (int64_t)sizeof *engine->confusion;
    if (!engine->confusion && !(engine->confusion = POOL_NEW(&engine->pool, int64_t, cells)))
        return false;
    Pool pool = {0};
    double *sums = POOL_NEW(&pool, double, cells); // zeros at first, which are also what clears the device's
    bool ok = sums && backend->read(backend, engine->confusion, metrics_at(engine, offset), bytes) &&
              backend->write(backend, metrics_at(engine, offset), sums, bytes);
    for (int64_t i = 0; ok && i < cells; i++)
        sums[i] = (double)engine->confusion[i];
    ok = ok && ranks_sum(engine->ranks, sums, cells);
    for (int64_t i = 0; ok && i < cells; i++)
        engine->confusion[i] = (int64_t)sums[i];
    pool_free(&pool);
    return ok;
}

bool engine_take_totals(Engine *engine, Totals *totals) {
    const Heads *heads = &engine->network.heads;
    const int64_t first = confusion_offset(heads, 0), bytes = confusion_offset(heads, heads->count) - first;
    *totals = (Totals){0};
    if (!engine_take_sums(engine, &totals->sums) || (bytes && !take_confusion(engine, first, bytes)))
        return false;
    for (int i = 0; i < heads->count; i++)
        if (head_has_confusion(&heads->items[i]))
            totals->confusion[i] =
                engine->confusion + (confusion_offset(heads, i) - first) / (int64_t)sizeof(int64_t);
    return true;
}

bool engine_read_scaler(Engine *engine, float scaler[SCALER_COUNT]) {
    return engine->backend->read(engine->backend, scaler, metrics_at(engine, SCALER_OFFSET),
                                 SCALER_COUNT * sizeof *scaler);
}

bool engine_write_scaler(Engine *engine, const float scaler[SCALER_COUNT]) {
    return engine->backend->write(engine->backend, metrics_at(engine, SCALER_OFFSET), scaler,
                                  SCALER_COUNT * sizeof *scaler);
}
