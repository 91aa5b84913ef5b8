#include "core/train/predictor.h"

#include <string.h>

#include "core/base/number.h"

bool predictor_open(Predictor *predictor, Engine *engine, int samples) {
    Backend *backend = engine->backend;
    *predictor = (Predictor){.source.format = {engine->dataset->preprocessing.shape},
                             .split = {&predictor->source, samples}};
    LoaderJob job = {&predictor->split, {samples, samples, samples}};
    int64_t outputs = samples * tensor_count(engine->model.output);
    predictor->layout = loader_layout(&job);
    predictor->feed = (Feed){.bytes = predictor->layout.bytes, predictor->layout.bytes};
    predictor->raw = POOL_NEW(&engine->pool, float, outputs);
    predictor->answers = POOL_NEW(&engine->pool, float, outputs);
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

// Reading the outputs waits for the device, so one of the feed's two buffers is enough.
bool predictor_run(Predictor *predictor, const float *inputs, int samples) {
    Engine *engine = predictor->engine;
    Backend *backend = engine->backend;
    Pass *pass = engine->passes[0];
    Feed *feed = &predictor->feed;
    Memory memory = engine->memory;
    int64_t count = samples * tensor_count(engine->model.output);
    memcpy((char *)feed->host[0] + predictor->layout.inputs, inputs,
           (size_t)(samples * input_bytes(&predictor->source.format)));
    if (backend->feed_upload && !backend->feed_upload(backend, feed, 0, feed->bytes))
        return false;
    memory.base[STORAGE_BATCH] = backend->feed_select(backend, feed, 0, 0);
    if (!memory.base[STORAGE_BATCH] || !program_run(&pass->program, &memory) ||
        !backend->read(backend, predictor->raw, memory_address(&memory, pass->outputs),
                       count * dtype_bytes(pass->outputs->dtype)))
        return false;
    finish_answers(predictor, pass->outputs, count);
    return true;
}

void predictor_close(Predictor *predictor) {
    if (predictor->engine)
        predictor->engine->backend->feed_close(predictor->engine->backend, &predictor->feed);
    *predictor = (Predictor){0};
}
