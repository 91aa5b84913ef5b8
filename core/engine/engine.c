#include "core/engine/engine.h"

#include <assert.h>

#include "core/engine/detections.h"
#include "core/engine/step_passes.h"

// Training and evaluation each have this much.
static int64_t carried_bytes(const Engine *engine) {
    return round_up(engine->network.model.values[STORAGE_CARRIED] * (int64_t)sizeof(float), TENSOR_ALIGNMENT);
}

bool engine_build(Engine *engine, const Blueprint *blueprint) {
    const Network *network = &engine->network;
    Blueprint own = *blueprint;
    if (engine->sharding && ranks_count(engine->ranks) > 1)
        engine->shards = (Shards){engine->sharding, engine->ranks->rank, engine->ranks->count};
    own.shares = engine->shards.count;
    engine->activation_budget = engine->recompute == RECOMPUTE_ALL; // one byte, which asks for the least
    if (!network_build(&engine->network, &own))
        return false;
    engine->bytes[STORAGE_CARRIED] = 2 * carried_bytes(engine);
    engine->bytes[STORAGE_PARAMETERS] = network->model.values[STORAGE_PARAMETERS] * (int64_t)sizeof(float) /
                                        (engine->shards.mode == SHARD_ALL ? engine->shards.count : 1);
    engine->bytes[STORAGE_STATISTICS] = network->model.values[STORAGE_STATISTICS] * (int64_t)sizeof(float);
    engine->bytes[STORAGE_CONSTANTS] = network->constant_bytes;
    engine->bytes[STORAGE_METRICS] =
        engine->predicts ? confusion_offset(&network->heads, 0)
                         : sample_sums_offset(&network->heads, engine->review ? MOST_REVIEWED : 0);
    engine->boxes.classes = network->model.classes;
    if (!engine->predicts && !tallies_open(&engine->tallies, &network->heads))
        return false;
    return !network_finds_boxes(network) ||
           (engine->precisions = POOL_NEW(&engine->pool, ClassPrecision, engine->boxes.classes));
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
    const int64_t fixed =
        needed - engine->bytes[STORAGE_ARENA] - engine->bytes[STORAGE_BATCH] - engine->bytes[STORAGE_PARTS];
    int samples = 0;
    for (int i = 0; i < engine->pass_count && !samples; i++)
        samples = engine->passes[i]->kind.samples;
    engine->out_of_memory = needed > budget;
    if (!engine->out_of_memory)
        return true;
    refuse("out of memory: this needs %s (%s bytes), but ", format_bytes(needed).text,
           format_count(needed).text);
    error_append(is_limited(engine) ? "memory_limit leaves %s %s (%s bytes). "
                                    : "%s has %s (%s bytes) free. ",
                 engine->backend->name, format_bytes(budget).text, format_count(budget).text);
    error_append("The weights and the optimizer alone need %s", format_bytes(fixed).text);
    if (fixed < budget)
        error_append(", and the rest is for passes of %d sample%s", samples, samples == 1 ? "" : "s");
    return false;
}

bool engine_allocate(Engine *engine) {
    Backend *backend = engine->backend;
    engine_choose_types(engine);
    if (!engine_check_fits(engine))
        return false;
    for (Storage storage = 0; storage < STORAGE_COUNT; storage++) {
        if (storage == STORAGE_BATCH || engine->memory.base[storage] ||
            ((storage == STORAGE_ARENA || storage == STORAGE_PARTS) && !engine->pass_count))
            continue;
        engine->memory.base[storage] = backend->allocate(backend, engine->bytes[storage]);
        if (!engine->memory.base[storage])
            return false;
    }
    return backend->write(backend, engine->memory.base[STORAGE_CONSTANTS], engine->network.constants,
                          engine->bytes[STORAGE_CONSTANTS]) &&
           engine_write_scaler(engine, (float[SCALER_COUNT]){[SCALER_SCALE] = FIRST_LOSS_SCALE});
}

static void release(Engine *engine, Storage storage) {
    if (storage != STORAGE_BATCH && engine->memory.base[storage])
        engine->backend->release(engine->backend, engine->memory.base[storage], engine->bytes[storage]);
    engine->memory.base[storage] = NULL;
}

void engine_release_arena(Engine *engine) {
    release(engine, STORAGE_ARENA);
    release(engine, STORAGE_PARTS);
    engine_forget_plans(engine);
}

void engine_release_all(Engine *engine) {
    for (Storage storage = 0; storage < STORAGE_COUNT; storage++)
        release(engine, storage);
    engine_forget_plans(engine);
}

void engine_free(Engine *engine) {
    engine_release_all(engine);
    tallies_free(&engine->tallies);
    tuner_close(&engine->tuner);
    network_free(&engine->network);
    pool_free(&engine->boxes.pool);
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
                                engine->bytes[STORAGE_PARAMETERS] / (int64_t)sizeof(float)))
        return false;
    engine->rounded_from = parameters;
    if (!pass->pieces)
        return program_run(&pass->program, memory);
    return backend->run_parts(backend, &pass->parts, memory) &&
           program_run(&pass->pieces[pass->parts.count].program, memory);
}

bool engine_run_fed(Engine *engine, Pass *pass, Feed *feed, int64_t bytes, Memory *memory) {
    Backend *backend = engine->backend;
    if (backend->feed_upload && !backend->feed_upload(backend, feed, 0, bytes))
        return false;
    *memory = engine->memory;
    memory->base[STORAGE_BATCH] = backend->feed_select(backend, feed, 0, 0);
    return memory->base[STORAGE_BATCH] && engine_run(engine, pass, memory);
}

// `first` is the place of the pass's first sample in the evaluation.
static bool read_results(Engine *engine, const Pass *pass, const Memory *memory, int64_t first) {
    const Heads *heads = &engine->network.heads;
    return tallies_add(&engine->tallies, heads, engine->backend, pass, memory) &&
           (!pass->detections || detections_tally(&engine->boxes, engine->backend, pass, memory, first)) &&
           (!engine->review || review_add(engine->review, heads, engine->backend, pass, memory));
}

bool engine_step(Engine *engine, Loader *loader, int64_t step) {
    const LoaderJob *job = loader_job(loader);
    const StepPasses passes = step_passes(job, engine->shards, step);
    const Batching *batching = &job->batching;
    int64_t sample = step * batching->batch_size +
                     batching_share(batching, batching_samples(batching, step), batching->rank).begin;
    Memory memory = engine->memory;
    if (!job->schedule) {
        memory.base[STORAGE_PARAMETERS] = memory.base[engine_validated(engine, STORAGE_PARAMETERS)];
        memory.base[STORAGE_STATISTICS] = memory.base[engine_validated(engine, STORAGE_STATISTICS)];
        memory.base[STORAGE_CARRIED] = (char *)memory.base[STORAGE_CARRIED] + carried_bytes(engine);
    }
    for (int index = -passes.idle_passes; index < passes.passes; index++) {
        if (index >= 0 && !(memory.base[STORAGE_BATCH] = loader_next(loader)))
            return false;
        PassKind kind = step_pass_kind(job, passes, index);
        kind.time = kind.samples && schema_longest(job->schema) ? loader_time(loader) : 0;
        Pass *pass = engine_find_pass(engine, kind);
        assert(pass || (!kind.training && !kind.samples)); // an empty share needs no evaluating
        engine->mid_step = true;
        if (pass && !engine_run(engine, pass, &memory))
            return false;
        if (kind.samples && !kind.training && !read_results(engine, pass, &memory, sample))
            return false;
        sample += kind.samples;
    }
    engine->mid_step = false;
    return true;
}

bool engine_share(Engine *engine, Storage storage) {
    enum { PIECE_BYTES = 4 << 20 };
    Backend *backend = engine->backend;
    const int64_t total =
        ranks_count(engine->ranks) > 1 && !is_sharded(engine->shards, storage) ? engine->bytes[storage] : 0;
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
    *totals = (Totals){.precisions = engine->precisions, .tallies = engine->tallies.heads};
    if (!engine_take_sums(engine, &totals->sums) || (bytes && !take_confusion(engine, first, bytes)) ||
        !tallies_finish(&engine->tallies, heads, engine->ranks))
        return false;
    if (engine->precisions && !detections_score(&engine->boxes, engine->ranks, engine->precisions))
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
