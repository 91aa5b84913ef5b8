#include "core/train/engine.h"

#include <string.h>

enum { CONFUSION_OFFSET = TENSOR_ALIGNMENT }; // in STORAGE_METRICS, after the sums

// STORAGE_CONSTANTS holds [2, C] input scalings for bytes and for floats, then [2, targets] for the targets.
static int64_t constants_offset(const Engine *engine, int block) {
    Shape shape = engine->dataset->preprocessing.shape;
    return block * round_up(2 * (int64_t)sizeof(float) * shape.dims[shape.rank - 1], TENSOR_ALIGNMENT);
}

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
        constants_offset(engine, 2) + 2 * (int64_t)sizeof(float) * preprocessing->targets.count;
    engine->bytes[STORAGE_METRICS] = CONFUSION_OFFSET + confusion_bytes(engine);
    return true;
}

// The batch as the model wants it. Floats that need no change are read where the loader put them.
static Tensor *add_input(const Engine *engine, PassProgram *pass, PassLayout layout) {
    const SampleFormat *format = &pass->split->source->format;
    Tensor description = {format->shape, format->dtype, .storage = STORAGE_BATCH, .offset = layout.inputs};
    description.shape.dims[0] = pass->samples;
    int channels = tensor_width(&description);
    InputAttributes input = {format->planar && channels > 1, engine->dataset->augmentation};
    bool training = pass->kind != PASS_EVALUATE;
    Tensor *raw = graph_tensor(&pass->graph, description);
    if (!raw || (format->dtype == DTYPE_F32 && !input.planar && !input_augments(&input, training) &&
                 !engine->dataset->preprocessing.inputs.count))
        return raw;
    Tensor *scaling =
        graph_tensor(&pass->graph, (Tensor){DIMS(2, channels), .storage = STORAGE_CONSTANTS,
                                            .offset = constants_offset(engine, format->dtype == DTYPE_F32)});
    Op op = {&input_op, &input, {raw, scaling}, .training = training, .layer = "input"};
    return scaling ? graph_apply(&pass->graph, op, sizeof input) : NULL;
}

static const Op *add_loss(const Engine *engine, PassProgram *pass, PassLayout layout, Tensor *outputs) {
    Graph *graph = &pass->graph;
    int width = tensor_width(outputs);
    bool classifies = engine->settings->loss.type == LOSS_CROSS_ENTROPY;
    Tensor targets = {classifies ? (Shape)DIMS(pass->samples) : outputs->shape,
                      classifies ? DTYPE_I32 : DTYPE_F32, .storage = STORAGE_BATCH, .offset = layout.targets};
    Tensor extra =
        classifies
            ? (Tensor){DIMS(width, width), DTYPE_I64, .storage = STORAGE_METRICS, .offset = CONFUSION_OFFSET}
            : (Tensor){DIMS(2, width), .storage = STORAGE_CONSTANTS, .offset = constants_offset(engine, 2)};
    bool has_extra = !classifies || engine->counts_confusion;
    Op op = {classifies ? &cross_entropy_op : &regression_op,
             &engine->settings->loss,
             {outputs, graph_tensor(graph, targets),
              graph_tensor(graph, (Tensor){DIMS(METRIC_COUNT), DTYPE_F64, .storage = STORAGE_METRICS}),
              has_extra ? graph_tensor(graph, extra) : NULL},
             .training = pass->kind != PASS_EVALUATE,
             .layer = "loss"};
    return op.in[LOSS_TARGETS] && op.in[LOSS_METRICS] && (!has_extra || op.in[LOSS_SCALING])
               ? graph_add(graph, op)
               : NULL;
}

static bool compile_pass(Engine *engine, PassProgram *pass, PassLayout layout) {
    const Model *model = &engine->model;
    bool training = pass->kind != PASS_EVALUATE;
    Tensor **counterparts = POOL_NEW(&engine->pool, Tensor *, model->graph.tensor_count);
    Tensor *input = counterparts ? add_input(engine, pass, layout) : NULL;
    if (!input)
        return false;
    counterparts[engine->input->id] = input;
    if (!graph_instantiate(&pass->graph, &model->graph, training, counterparts))
        return false;
    Tensor *outputs = counterparts[model->output->id];
    const Op *loss = add_loss(engine, pass, layout, outputs);
    return loss &&
           (!training ||
            graph_differentiate(&pass->graph, outputs, loss->out[0], pass->kind == PASS_LATER)) &&
           program_compile(&pass->program, &pass->graph, engine->backend);
}

static const PassProgram *find_pass(const Engine *engine, const Split *split, PassKind kind, int samples) {
    for (int i = 0; i < engine->pass_count; i++)
        if (engine->passes[i]->samples == samples && engine->passes[i]->kind == kind &&
            engine->passes[i]->split == split)
            return engine->passes[i];
    return NULL;
}

static PassKind kind_of_pass(bool training, int index) {
    return !training ? PASS_EVALUATE : index == 0 ? PASS_FIRST : PASS_LATER;
}

// A short pass gets a program of its own, because padding it would corrupt batch statistics.
static bool plan_batch(Engine *engine, const Split *split, const Batching *batching, int samples,
                       bool training) {
    int passes = batching_passes(batching, samples);
    for (int index = 0; index < passes; index++) {
        Range share = even_share(samples, passes, index);
        PassProgram wanted = {
            kind_of_pass(training, index), (int)(share.end - share.begin), split, {&engine->pool}};
        if (find_pass(engine, split, wanted.kind, wanted.samples))
            continue;
        PassProgram *pass = pool_copy(&engine->pool, &wanted, sizeof wanted);
        if (!pass || !POOL_APPEND(&engine->pool, engine->passes, engine->pass_count, pass))
            return false;
        if (!compile_pass(engine, pass, pass_layout(&split->source->format, batching))) {
            error_prepend("with %s samples in a pass: ", format_count(pass->samples).text);
            return false;
        }
        engine->bytes[STORAGE_ARENA] = max64(engine->bytes[STORAGE_ARENA], pass->program.arena_bytes);
    }
    return true;
}

bool engine_plan(Engine *engine, const Split *split, const Batching *batching, bool training) {
    if (!plan_batch(engine, split, batching, batching_samples(batching, 0), training) ||
        !plan_batch(engine, split, batching, batching_samples(batching, batching_steps(batching) - 1),
                    training))
        return false;
    engine->bytes[STORAGE_BATCH] += loader_bytes(pass_layout(&split->source->format, batching));
    if (!training)
        return true;
    engine->update_graph.pool = &engine->pool;
    if (!optimizer_graph(&engine->update_graph, &engine->model, engine->settings, engine->bytes) ||
        !program_compile(&engine->update, &engine->update_graph, engine->backend))
        return false;
    engine->bytes[STORAGE_ARENA] = max64(engine->bytes[STORAGE_ARENA], engine->update.arena_bytes);
    return true;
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
    for (int block = 0; block < 2; block++) {
        float *scaling = (void *)(host + constants_offset(engine, block)), unit = block == 0 ? 255 : 1;
        for (int c = 0; c < channels; c++) {
            scaling[c] = inputs->count ? inputs->mean[c] * unit : 0;
            scaling[channels + c] = 1 / (inputs->count ? inputs->std[c] * unit : unit);
        }
    }
    float *scaling = (void *)(host + constants_offset(engine, 2));
    for (int i = 0; i < targets->count; i++) {
        scaling[i] = targets->mean[i];
        scaling[targets->count + i] = targets->std[i];
    }
    return engine->backend->write(engine->backend, engine->memory.base[STORAGE_CONSTANTS], host,
                                  engine->bytes[STORAGE_CONSTANTS]);
}

bool engine_allocate(Engine *engine) {
    Backend *backend = engine->backend;
    if (engine_bytes(engine) > backend->memory_bytes)
        return refuse(
            "this needs %s, %s of it for activations, but %s has %s; lower micro_batch or batch_size",
            format_bytes(engine_bytes(engine)).text, format_bytes(engine->bytes[STORAGE_ARENA]).text,
            backend->name, format_bytes(backend->memory_bytes).text);
    for (Storage storage = 0; storage < STORAGE_COUNT; storage++) {
        if (storage == STORAGE_BATCH)
            continue;
        engine->memory.base[storage] = backend->allocate(backend, engine->bytes[storage]);
        if (!engine->memory.base[storage])
            return false;
    }
    return write_constants(engine);
}

void engine_free(Engine *engine) {
    for (int i = 0; i < engine->pass_count; i++)
        program_free(&engine->passes[i]->program);
    program_free(&engine->update);
    for (Storage storage = 0; storage < STORAGE_COUNT; storage++)
        if (storage != STORAGE_BATCH && engine->memory.base[storage])
            engine->backend->release(engine->backend, engine->memory.base[storage], engine->bytes[storage]);
    pool_free(&engine->pool);
    *engine = (Engine){0};
}

bool engine_step(Engine *engine, Loader *loader, const Split *split, const Batching *batching, int64_t step,
                 bool training) {
    int samples = batching_samples(batching, step), passes = batching_passes(batching, samples);
    for (int index = 0; index < passes; index++) {
        Range share = even_share(samples, passes, index);
        const PassProgram *pass =
            find_pass(engine, split, kind_of_pass(training, index), (int)(share.end - share.begin));
        engine->memory.base[STORAGE_BATCH] = loader_next(loader);
        if (!engine->memory.base[STORAGE_BATCH] || !program_run(&pass->program, &engine->memory))
            return false;
    }
    return !training || program_run(&engine->update, &engine->memory);
}

bool engine_take_metrics(Engine *engine, Metrics *metrics) {
    Backend *backend = engine->backend;
    return backend->read(backend, metrics, engine->memory.base[STORAGE_METRICS], sizeof *metrics) &&
           backend->write(backend, engine->memory.base[STORAGE_METRICS], &(Metrics){0}, sizeof *metrics);
}

bool engine_read_confusion(Engine *engine, int64_t *counts) {
    const char *device = (const char *)engine->memory.base[STORAGE_METRICS] + CONFUSION_OFFSET;
    return engine->backend->read(engine->backend, counts, device, confusion_bytes(engine));
}
