#include "core/train/predictor.h"

#include <string.h>

#include "core/base/number.h"
#include "core/train/padding.h"

static LoaderJob job_of(const Predictor *predictor) {
    const int samples = (int)predictor->split.count;
    return (LoaderJob){&predictor->split, {samples, samples, samples}, .memory_limit = 1};
}

bool predictor_open(Predictor *predictor, Engine *engine, int samples) {
    enum { FIRST_LONGEST = 64 };
    Backend *backend = engine->backend;
    const Preprocessing *known = &engine->dataset->preprocessing;
    const bool tokens = known->vocabulary.count > 0;
    *predictor = (Predictor){
        .source.format = {known->shape, tokens ? DTYPE_I32 : DTYPE_F32,
                          .longest = tokens ? (int)min64(FIRST_LONGEST, known->shape.dims[1]) : 0},
        .split = {&predictor->source, samples},
        .answer_values =
            known->predicts_tokens ? known->vocabulary.count : tensor_count(engine->model.output)};
    LoaderJob job = job_of(predictor);
    predictor->layout = loader_layout(&job);
    predictor->feed = (Feed){.bytes = predictor->layout.bytes, predictor->layout.bytes};
    predictor->raw = POOL_NEW(&engine->pool, float, samples * predictor->answer_values);
    predictor->answers = POOL_NEW(&engine->pool, float, samples * predictor->answer_values);
    if (!predictor->raw || !predictor->answers || !engine_plan(engine, &job) || !engine_allocate(engine) ||
        !backend->feed_open(backend, &predictor->feed))
        return false;
    predictor->engine = engine;
    memset(predictor->feed.host[0], 0, (size_t)predictor->feed.bytes);
    return true;
}

static void softmax(float *values, int count) {
    float largest = values[0];
    double sum = 0;
    for (int i = 1; i < count; i++)
        largest = fmaxf(largest, values[i]);
    for (int i = 0; i < count; i++)
        sum += values[i] = expf(values[i] - largest);
    for (int i = 0; i < count; i++)
        values[i] = (float)(values[i] / sum);
}

static void finish_answers(const Predictor *predictor, const Tensor *outputs, int64_t count) {
    const Normalisation *targets = &predictor->engine->dataset->preprocessing.targets;
    const int width = tensor_width(outputs);
    NumberType type = {outputs->dtype == DTYPE_BF16 ? NUMBER_BFLOAT : NUMBER_FLOAT,
                       dtype_bytes(outputs->dtype)};
    numbers_to_floats(type, predictor->raw, predictor->answers, count);
    for (float *row = predictor->answers; row < predictor->answers + count; row += width) {
        if (!targets->count)
            softmax(row, width);
        for (int i = 0; i < targets->count; i++)
            row[i] = row[i] * targets->std[i] + targets->mean[i];
    }
}

static bool read_outputs(const Predictor *predictor, const Tensor *outputs, const char *device, int samples) {
    Backend *backend = predictor->engine->backend;
    const int64_t bytes = predictor->answer_values * dtype_bytes(outputs->dtype);
    const int32_t *lengths =
        (const void *)((const char *)predictor->feed.host[0] + predictor->layout.lengths);
    if (!predictor->engine->dataset->preprocessing.predicts_tokens)
        return backend->read(backend, predictor->raw, device, samples * bytes);
    for (int64_t i = 0; i < samples; i++)
        if (!backend->read(backend, (char *)predictor->raw + i * bytes,
                           device + (i * outputs->shape.dims[1] + lengths[i] - 1) * bytes, bytes))
            return false;
    return true;
}

// Programs and memory follow the longest text so far, since the context may be far larger than any.
static bool plan_for_time(Predictor *predictor, int time) {
    Engine *engine = predictor->engine;
    if (time <= predictor->source.format.longest)
        return true;
    engine->backend->release(engine->backend, engine->memory.base[STORAGE_ARENA],
                             engine->bytes[STORAGE_ARENA]);
    engine->memory.base[STORAGE_ARENA] = NULL;
    engine_forget_plans(engine);
    predictor->source.format.longest = time_for_length(2 * time, predictor->source.format.shape.dims[1]);
    LoaderJob job = job_of(predictor);
    return engine_plan(engine, &job) && engine_allocate(engine);
}

// Reading the outputs waits for the device, so one of the feed's two buffers is enough.
bool predictor_run(Predictor *predictor, const void *inputs, int samples) {
    Engine *engine = predictor->engine;
    Backend *backend = engine->backend;
    const SampleFormat *format = &predictor->source.format;
    Feed *feed = &predictor->feed;
    char *host = feed->host[0];
    const int64_t size = input_bytes(format), whole = predictor->split.count;
    memcpy(host + predictor->layout.inputs, inputs, (size_t)(samples * size));
    if (format->longest) // what is missing from the pass is all padding
        memset(host + predictor->layout.inputs + samples * size, -1, (size_t)((whole - samples) * size));
    int time = format->longest ? pack_sequences(format, predictor->layout, (int)whole, host) : 0;
    if (!plan_for_time(predictor, time))
        return false;
    Pass *pass = engine_find_pass(engine, (PassKind){&predictor->split, (int)whole, .time = time});
    if (backend->feed_upload && !backend->feed_upload(backend, feed, 0, feed->bytes))
        return false;
    Memory memory = engine->memory;
    memory.base[STORAGE_BATCH] = backend->feed_select(backend, feed, 0, 0);
    if (!memory.base[STORAGE_BATCH] || !engine_run(engine, pass, &memory) ||
        !read_outputs(predictor, pass->outputs, memory_address(&memory, pass->outputs), samples))
        return false;
    finish_answers(predictor, pass->outputs, samples * predictor->answer_values);
    return true;
}

void predictor_close(Predictor *predictor) {
    if (predictor->engine)
        predictor->engine->backend->feed_close(predictor->engine->backend, &predictor->feed);
    *predictor = (Predictor){0};
}
