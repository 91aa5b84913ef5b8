#include "core/train/half.h"
#include "core/train/optimizer.h"
#include "core/train/padding.h"
#include "core/train/pass.h"

static bool find_first_thawed(Engine *engine, const Node *name) {
    const Model *model = &engine->model;
    Suggestion suggestion = {.given = name->text};
    for (const LayerSummary *layer = model->layers; layer < model->layers + model->layer_count; layer++) {
        if (name_is_under(layer->name, name->text)) {
            engine->first_thawed = layer;
            return layer->values_before < model->values[STORAGE_PARAMETERS] ||
                   node_refuse(name, "there are no weights from '%.100s' on, so nothing would be trained",
                               name->text);
        }
        if (layer->parameters)
            suggestion_offer(&suggestion, layer->name);
    }
    node_refuse(name, "no layer is under '%.200s'", name->text);
    return suggestion_append(&suggestion);
}

// Regression targets are scaled, and the mirrored view of a mask goes through an input op, which scales by
// one.
static int scaled_outputs(const Engine *engine) {
    const Preprocessing *preprocessing = &engine->dataset->preprocessing;
    return engine->settings->task == TASK_PIXELS ? preprocessing->classes.count
                                                 : preprocessing->targets.count;
}

// Training and evaluation each have this much.
static int64_t carried_bytes(const Engine *engine) {
    return round_up(engine->model.values[STORAGE_CARRIED] * (int64_t)sizeof(float), TENSOR_ALIGNMENT);
}

static bool add_inputs(Engine *engine) {
    const Preprocessing *preprocessing = &engine->dataset->preprocessing;
    Model *model = &engine->model;
    model->vocabulary = preprocessing->vocabulary.count;
    model->predicts_next = preprocessing->predicts_tokens;
    model->streams = engine->dataset->has_streams ? engine->settings->batch_size : 0;
    engine->input = graph_tensor(&model->graph,
                                 (Tensor){preprocessing->shape, model->vocabulary ? DTYPE_I32 : DTYPE_F32});
    return engine->input && (!model->vocabulary || model->predicts_next ||
                             (model->lengths = graph_tensor(&model->graph, (Tensor){DIMS(1), DTYPE_I32})));
}

bool engine_build(Engine *engine) {
    const Settings *settings = engine->settings;
    const Preprocessing *preprocessing = &engine->dataset->preprocessing;
    Model *model = &engine->model;
    model->graph.pool = &engine->pool;
    ModelSource source = {settings->model,
                          settings->blocks,
                          settings->vars,
                          output_count(preprocessing),
                          settings->loss.type == LOSS_CROSS_ENTROPY,
                          settings->task == TASK_PIXELS || settings->task == TASK_TOKENS};
    if (!add_inputs(engine) || !model_build(model, &source, engine->input))
        return false;
    if (!model->parameter_count)
        return node_refuse(settings->model, "has no weights to train");
    if (settings->freeze.until && !find_first_thawed(engine, settings->freeze.until))
        return false;
    if (model->streams && !model->values[STORAGE_CARRIED])
        return node_refuse(node_get(settings->data, "stateful"),
                           "carries the state of LSTMs, but the model has none");
    engine->counts_confusion =
        (engine->counts_confusion || (settings->task == TASK_PIXELS && !engine->predicts)) &&
        preprocessing->classes.count > 0 && preprocessing->classes.count <= MOST_CONFUSED_CLASSES;
    engine->bytes[STORAGE_CARRIED] = 2 * carried_bytes(engine);
    engine->bytes[STORAGE_PARAMETERS] = model->values[STORAGE_PARAMETERS] * (int64_t)sizeof(float);
    engine->bytes[STORAGE_STATISTICS] = model->values[STORAGE_STATISTICS] * (int64_t)sizeof(float);
    engine->bytes[STORAGE_CONSTANTS] =
        scaling_offset(engine, SCALING_TARGETS) + 2 * (int64_t)sizeof(float) * scaled_outputs(engine);
    engine->bytes[STORAGE_METRICS] = CONFUSION_OFFSET + confusion_bytes(engine);
    return true;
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
    return (PassKind){job->split,
                      (int)(part.end - part.begin),
                      training,
                      training && index > 0,
                      updates,
                      share.frozen,
                      .shared_batch = updates ? share.shared_batch : 0};
}

Pass *engine_find_pass(const Engine *engine, PassKind kind) {
    for (int i = 0; i < engine->pass_count; i++) {
        const PassKind *own = &engine->passes[i]->kind;
        if (own->split == kind.split && own->samples == kind.samples && own->training == kind.training &&
            own->accumulates == kind.accumulates && own->updates == kind.updates &&
            own->frozen == kind.frozen && own->time == kind.time && own->shared_batch == kind.shared_batch)
            return engine->passes[i];
    }
    return NULL;
}

static bool plan_pass(Engine *engine, const LoaderJob *job, PassKind kind) {
    Pool *pool = &engine->plan_pool;
    Pass *pass = pool_copy(pool, &(Pass){kind, {pool}}, sizeof *pass);
    if (!pass || !POOL_APPEND(pool, engine->passes, engine->pass_count, pass) ||
        !pass_build(engine, pass, loader_layout(job)) ||
        !program_compile(&pass->program, &pass->graph, engine->backend,
                         engine->is_tuned ? &engine->tuner : NULL))
        return false;
    engine->bytes[STORAGE_ARENA] = max64(engine->bytes[STORAGE_ARENA], pass->program.arena_bytes);
    return true;
}

// Padded sequences have a program for each time that a pass can get, the longest first.
static bool plan_share(Engine *engine, const LoaderJob *job, Share share) {
    const int longest = share.samples ? job->split->source->format.longest : 0;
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
    half_choose_activations(engine);
    if (job->schedule) {
        optimizer_reserve(engine->settings, engine->bytes);
        half_choose_gradients(engine, &job->batching);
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
    for (int i = 0, count = scaled_outputs(engine); i < count; i++) {
        scaling[i] = targets->count ? targets->mean[i] : 0;
        scaling[count + i] = targets->count ? targets->std[i] : 1;
    }
    return engine->backend->write(engine->backend, engine->memory.base[STORAGE_CONSTANTS], host,
                                  engine->bytes[STORAGE_CONSTANTS]);
}

static bool is_limited(const Engine *engine) {
    return engine->settings->memory_limit &&
           engine->settings->memory_limit - engine->reserved_bytes < engine->backend->memory_bytes;
}

int64_t engine_budget(const Engine *engine) {
    return is_limited(engine) ? max64(0, engine->settings->memory_limit - engine->reserved_bytes)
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
    half_choose_activations(engine);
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
    return write_constants(engine) &&
           engine_write_scaler(engine, (float[SCALER_COUNT]){[SCALER_SCALE] = FIRST_LOSS_SCALE});
}

void engine_free(Engine *engine) {
    for (Storage storage = 0; storage < STORAGE_COUNT; storage++)
        if (storage != STORAGE_BATCH && engine->memory.base[storage])
            engine->backend->release(engine->backend, engine->memory.base[storage], engine->bytes[storage]);
    engine_forget_plans(engine);
    tuner_close(&engine->tuner);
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
                                engine->model.values[STORAGE_PARAMETERS]))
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
        kind.time = job->split->source->format.longest ? loader_time(loader) : 0;
        Pass *pass = engine_find_pass(engine, kind);
        if (!pass && (kind.training || kind.samples)) // an empty share needs no evaluating
            return fail("a pass of %d samples was never planned, which is a bug in trainer", kind.samples);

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
