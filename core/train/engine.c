#include "core/train/pass.h"

static int64_t confusion_bytes(const Engine *engine) {
    int64_t classes = engine->dataset->preprocessing.classes.count;
    return engine->counts_confusion ? classes * classes * (int64_t)sizeof(int64_t) : 0;
}

bool engine_build(Engine *engine) {
    const Settings *settings = engine->settings;
    const Preprocessing *preprocessing = &engine->dataset->preprocessing;
    Model *model = &engine->model;
    model->graph.pool = &engine->pool;
    engine->input = graph_tensor(&model->graph, (Tensor){preprocessing->shape});
    ModelSource source = {settings->model, settings->blocks, settings->vars, output_count(preprocessing),
                          settings->loss.type == LOSS_CROSS_ENTROPY};
    if (!engine->input || !model_build(model, &source, engine->input))
        return false;
    engine->bytes[STORAGE_PARAMETERS] = model->values[STORAGE_PARAMETERS] * (int64_t)sizeof(float);
    engine->bytes[STORAGE_STATISTICS] = model->values[STORAGE_STATISTICS] * (int64_t)sizeof(float);
    engine->bytes[STORAGE_CONSTANTS] =
        scaling_offset(engine, SCALING_TARGETS) + 2 * (int64_t)sizeof(float) * preprocessing->targets.count;
    engine->bytes[STORAGE_METRICS] = CONFUSION_OFFSET + confusion_bytes(engine);
    return true;
}

static PassKind kind_of_pass(const LoaderJob *job, int samples, int passes, int index) {
    Range share = even_share(samples, passes, index);
    bool training = job->schedule != NULL;
    return (PassKind){job->split, (int)(share.end - share.begin), training, training && index > 0,
                      training && index == passes - 1};
}

static Pass *find_pass(const Engine *engine, PassKind kind) {
    for (int i = 0; i < engine->pass_count; i++) {
        const PassKind *own = &engine->passes[i]->kind;
        if (own->split == kind.split && own->samples == kind.samples && own->training == kind.training &&
            own->accumulates == kind.accumulates && own->updates == kind.updates)
            return engine->passes[i];
    }
    return NULL;
}

static bool plan_batch(Engine *engine, const LoaderJob *job, int64_t step) {
    int samples = batching_samples(&job->batching, step), passes = batching_passes(&job->batching, samples);
    for (int index = 0; index < passes; index++) {
        PassKind kind = kind_of_pass(job, samples, passes, index);
        if (find_pass(engine, kind))
            continue;
        Pass *pass = pool_copy(&engine->pool, &(Pass){kind, {&engine->pool}}, sizeof *pass);
        if (!pass || !POOL_APPEND(&engine->pool, engine->passes, engine->pass_count, pass) ||
            !pass_build(engine, pass, loader_layout(job)) ||
            !program_compile(&pass->program, &pass->graph, engine->backend))
            return false;
        engine->bytes[STORAGE_ARENA] = max64(engine->bytes[STORAGE_ARENA], pass->program.arena_bytes);
    }
    return true;
}

double engine_forward_flops(const Engine *engine) {
    double flops = 0;
    for (int i = 0; i < engine->model.layer_count; i++)
        flops += engine->model.layers[i].flops;
    return flops;
}

// A core loads a byte in about the time of 40 FLOPs, and a step is three times its forward FLOPs. Loading
// counts as hard once it takes a third of the time that the threads together compute for.
static bool feeds_hard(const Engine *engine, const LoaderJob *job) {
    double loading = 40.0 * (double)input_bytes(&job->split->source->format);
    return 3 * loading > 3 * engine_forward_flops(engine) / engine->backend->threads;
}

bool engine_plan(Engine *engine, const LoaderJob *job) {
    if (!engine->pass_count)
        engine->backend->feeds_hard = feeds_hard(engine, job);
    if (job->schedule)
        optimizer_reserve(engine->settings, engine->bytes);
    engine->bytes[STORAGE_BATCH] += loader_bytes(engine->backend, loader_layout(job));
    return plan_batch(engine, job, 0) && plan_batch(engine, job, batching_steps(&job->batching) - 1);
}

int64_t engine_bytes(const Engine *engine) {
    int64_t total = 0;
    for (Storage storage = 0; storage < STORAGE_COUNT; storage++)
        total += engine->bytes[storage];
    return total;
}

static bool write_constants(Engine *engine) {
    const Preprocessing *preprocessing = &engine->dataset->preprocessing;
    const Normalisation *inputs = &preprocessing->inputs, *targets = &preprocessing->targets;
    int channels = tensor_width(engine->input);
    char *host = POOL_NEW(&engine->pool, char, engine->bytes[STORAGE_CONSTANTS]);
    if (!host)
        return false;
    for (Scaling kind = SCALING_BYTES; kind <= SCALING_FLOATS; kind++) {
        float *scaling = (void *)(host + scaling_offset(engine, kind)),
              unit = kind == SCALING_BYTES ? 255 : 1;
        for (int c = 0; c < channels; c++) {
            scaling[c] = inputs->count ? inputs->mean[c] * unit : 0;
            scaling[channels + c] = 1 / (inputs->count ? inputs->std[c] * unit : unit);
        }
    }
    float *scaling = (void *)(host + scaling_offset(engine, SCALING_TARGETS));
    for (int i = 0; i < targets->count; i++) {
        scaling[i] = targets->mean[i];
        scaling[targets->count + i] = targets->std[i];
    }
    return engine->backend->write(engine->backend, engine->memory.base[STORAGE_CONSTANTS], host,
                                  engine->bytes[STORAGE_CONSTANTS]);
}

static bool refuse_size(const Engine *engine) {
    const Backend *backend = engine->backend;
    int64_t needed = engine_bytes(engine),
            batch_part = engine->bytes[STORAGE_ARENA] + engine->bytes[STORAGE_BATCH];
    return refuse("out of memory: this needs %s (%s bytes), but %s has %s (%s bytes) free. %s",
                  format_bytes(needed).text, format_count(needed).text, backend->name,
                  format_bytes(backend->memory_bytes).text, format_count(backend->memory_bytes).text,
                  needed - batch_part < backend->memory_bytes
                      ? "A lower micro_batch or batch_size needs less"
                      : "The weights and the optimizer alone need more than that");
}

bool engine_allocate(Engine *engine) {
    Backend *backend = engine->backend;
    if (engine_bytes(engine) > backend->memory_bytes)
        return refuse_size(engine);
    for (Storage storage = 0; storage < STORAGE_COUNT; storage++) {
        if (storage == STORAGE_BATCH || engine->memory.base[storage] ||
            (storage == STORAGE_ARENA && !engine->pass_count))
            continue;
        engine->memory.base[storage] = backend->allocate(backend, engine->bytes[storage]);
        if (!engine->memory.base[storage])
            return false;
    }
    return write_constants(engine) &&
           engine_write_scaler(engine, (float[SCALER_COUNT]){[SCALER_SCALE] = FIRST_LOSS_SCALE});
}

void engine_free(Engine *engine) {
    for (int i = 0; i < engine->pass_count; i++)
        program_free(&engine->passes[i]->program);
    for (Storage storage = 0; storage < STORAGE_COUNT; storage++)
        if (storage != STORAGE_BATCH && engine->memory.base[storage])
            engine->backend->release(engine->backend, engine->memory.base[storage], engine->bytes[storage]);
    pool_free(&engine->pool);
    *engine = (Engine){0};
}

Storage engine_validated(const Engine *engine, Storage storage) {
    if (!engine->bytes[STORAGE_AVERAGE_PARAMETERS])
        return storage;
    return storage == STORAGE_PARAMETERS ? STORAGE_AVERAGE_PARAMETERS : STORAGE_AVERAGE_STATISTICS;
}

bool engine_step(Engine *engine, Loader *loader, int64_t step) {
    const LoaderJob *job = loader_job(loader);
    int samples = batching_samples(&job->batching, step), passes = batching_passes(&job->batching, samples);
    Memory memory = engine->memory;
    if (!job->schedule) {
        memory.base[STORAGE_PARAMETERS] = memory.base[engine_validated(engine, STORAGE_PARAMETERS)];
        memory.base[STORAGE_STATISTICS] = memory.base[engine_validated(engine, STORAGE_STATISTICS)];
    }
    for (int index = 0; index < passes; index++) {
        Pass *pass = find_pass(engine, kind_of_pass(job, samples, passes, index));
        memory.base[STORAGE_BATCH] = loader_next(loader);
        if (!memory.base[STORAGE_BATCH])
            return false;
        engine->mid_step = true;
        if (!program_run(&pass->program, &memory))
            return false;
    }
    engine->mid_step = false;
    return true;
}

static char *metrics_at(const Engine *engine, int64_t offset) {
    return (char *)engine->memory.base[STORAGE_METRICS] + offset;
}

bool engine_take_metrics(Engine *engine, Metrics *metrics) {
    return engine->backend->read(engine->backend, metrics, metrics_at(engine, 0), sizeof *metrics) &&
           engine->backend->write(engine->backend, metrics_at(engine, 0), &(Metrics){0}, sizeof *metrics);
}

bool engine_read_confusion(Engine *engine, int64_t *counts) {
    return engine->backend->read(engine->backend, counts, metrics_at(engine, CONFUSION_OFFSET),
                                 confusion_bytes(engine));
}

bool engine_read_scaler(Engine *engine, float scaler[SCALER_COUNT]) {
    return engine->backend->read(engine->backend, scaler, metrics_at(engine, SCALER_OFFSET),
                                 SCALER_COUNT * sizeof *scaler);
}

bool engine_write_scaler(Engine *engine, const float scaler[SCALER_COUNT]) {
    return engine->backend->write(engine->backend, metrics_at(engine, SCALER_OFFSET), scaler,
                                  SCALER_COUNT * sizeof *scaler);
}
