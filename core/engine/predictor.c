#include "core/engine/predictor.h"

#include <string.h>

#include "core/engine/readback.h"
#include "core/loader/padding.h"

static Schema schema_of_queries(const Schema *known) {
    enum { FIRST_LONGEST = 64 };
    Schema schema = {.inputs = known->inputs};
    for (int i = 0; i < known->inputs; i++) {
        const Field *input = &known->fields[i];
        schema.fields[i] = (Field){.shape = input->shape};
        if (input->dtype == DTYPE_I32) {
            schema.fields[i].dtype = DTYPE_I32;
            schema.fields[i].longest = (int)min64(FIRST_LONGEST, input->shape.dims[1]);
        }
    }
    return schema;
}

static bool answers_last_step(const Predictor *predictor) {
    const Network *network = &predictor->engine->network;
    return network->model.predicts_next && network->heads.count;
}

Shape predictor_answer_shape(const Predictor *predictor, const Tensor *output) {
    Shape shape = answers_last_step(predictor) ? (Shape)DIMS(1, tensor_width(output)) : output->shape;
    shape.dims[0] = 1;
    return shape;
}

static bool allocate_answers(Predictor *predictor) {
    Engine *engine = predictor->engine;
    const Graph *model = &engine->network.model.graph;
    for (int i = 0; i < model->output_count; i++) {
        const int64_t values =
            predictor->capacity * shape_count(predictor_answer_shape(predictor, model->outputs[i]));
        predictor->answers[i].values = POOL_NEW(&engine->pool, float, values);
        if (!predictor->answers[i].values)
            return false;
    }
    return true;
}

bool predictor_open(Predictor *predictor, Engine *engine, int capacity, bool decodes) {
    Backend *backend = engine->backend;
    *predictor = (Predictor){.engine = engine,
                             .schema = schema_of_queries(engine->network.blueprint.schema),
                             .capacity = capacity,
                             .decodes = decodes};
    const LoaderJob job = job_of_one_pass(&predictor->schema, capacity);
    predictor->layout = loader_layout(&job);
    predictor->feed = (Feed){.bytes = predictor->layout.bytes, .pass_bytes = predictor->layout.bytes};
    if (!allocate_answers(predictor) || !engine_plan(engine, &job) || !engine_allocate(engine) ||
        !backend->feed_open(backend, &predictor->feed)) {
        *predictor = (Predictor){0};
        return false;
    }
    memset(predictor->feed.host[0], 0, (size_t)predictor->feed.bytes);
    return true;
}

int predictor_length(const Predictor *predictor, int sample) {
    const int32_t *lengths =
        (const void *)((const char *)predictor->feed.host[0] + predictor->layout.lengths);
    return schema_longest(&predictor->schema) ? lengths[sample] : 0;
}

static bool read_values(const Predictor *predictor, const Tensor *output, const Memory *memory, int samples,
                        Answers *answers) {
    Backend *backend = predictor->engine->backend;
    const int64_t each = shape_count(answers->shape);
    if (!answers_last_step(predictor))
        return read_floats(backend, memory, output, (Range){0, samples * each}, answers->values);
    for (int i = 0; i < samples; i++) {
        const int64_t end = ((int64_t)i * output->shape.dims[1] + predictor_length(predictor, i)) * each;
        if (!read_floats(backend, memory, output, (Range){end - each, end}, answers->values + i * each))
            return false;
    }
    return true;
}

static bool read_answers(Predictor *predictor, int index, const Tensor *output, const Memory *memory,
                         int samples) {
    Answers *answers = &predictor->answers[index];
    const int width = tensor_width(output);
    answers->shape = predictor_answer_shape(predictor, output);
    const int64_t values = shape_count(answers->shape);
    if (!read_values(predictor, output, memory, samples, answers))
        return false;
    const Head *head = &predictor->engine->network.heads.items[index];
    for (int64_t at = 0; predictor->decodes && head_type(head)->decode && at < samples * values; at += width)
        head_type(head)->decode(head, answers->values + at);
    return true;
}

static void release_arena(Engine *engine, int64_t bytes) {
    engine->backend->release(engine->backend, engine->memory.base[STORAGE_ARENA], bytes);
    engine->memory.base[STORAGE_ARENA] = NULL;
}

// The new programs may need a larger arena. Every size of pass uses the one feed, which counts only once.
static bool plan_size(Predictor *predictor, int size) {
    Engine *engine = predictor->engine;
    const int64_t feed_bytes = engine->bytes[STORAGE_BATCH], arena_bytes = engine->bytes[STORAGE_ARENA];
    const LoaderJob job = job_of_one_pass(&predictor->schema, size);
    const bool planned = engine_plan(engine, &job);
    engine->bytes[STORAGE_BATCH] = feed_bytes;
    if (engine->bytes[STORAGE_ARENA] != arena_bytes)
        release_arena(engine, arena_bytes);
    return planned && engine_allocate(engine);
}

// Programs and memory follow the longest text so far, since the context may be far larger than any.
static bool plan_for_time(Predictor *predictor, int time) {
    Engine *engine = predictor->engine;
    if (time <= schema_longest(&predictor->schema))
        return true;
    engine_release_arena(engine);
    Field *text = &predictor->schema.fields[schema_tokens(&predictor->schema)];
    text->longest = time_for_length(2 * time, text->shape.dims[1]);
    const LoaderJob job = job_of_one_pass(&predictor->schema, predictor->capacity);
    return engine_plan(engine, &job) && engine_allocate(engine);
}

static Pass *find_or_plan(Predictor *predictor, int size, int time) {
    const PassKind kind = {.schema = &predictor->schema, .samples = size, .time = time};
    if (!plan_for_time(predictor, time))
        return NULL;
    Pass *pass = engine_find_pass(predictor->engine, kind);
    return pass || !plan_size(predictor, size) ? pass : engine_find_pass(predictor->engine, kind);
}

// Returns the time of its texts, or 0.
static int write_pass(const Predictor *predictor, const char *records, int samples, int size, char *host) {
    const Schema *schema = &predictor->schema;
    const int64_t record_bytes = schema_bytes(schema, schema->inputs);
    for (int field = 0; field < schema->inputs; field++) {
        const int64_t bytes = field_bytes(&schema->fields[field]), start = schema_bytes(schema, field);
        char *to = host + predictor->layout.fields[field];
        for (int i = 0; i < samples; i++)
            memcpy(to + i * bytes, records + i * record_bytes + start, (size_t)bytes);
        // What is missing from the pass is all padding, or zeros.
        memset(to + samples * bytes, schema->fields[field].longest ? -1 : 0,
               (size_t)((size - samples) * bytes));
    }
    return schema_longest(schema) ? pack_sequences(schema, &predictor->layout, size, host) : 0;
}

bool predictor_run(Predictor *predictor, const void *records, int samples) {
    Engine *engine = predictor->engine;
    Feed *feed = &predictor->feed;
    const int size = predictor->shrinks ? padded_size(samples, 1, predictor->capacity) : predictor->capacity;
    const LoaderJob job = job_of_one_pass(&predictor->schema, size);
    predictor->layout = loader_layout(&job);
    Pass *pass = find_or_plan(predictor, size, write_pass(predictor, records, samples, size, feed->host[0]));
    Memory memory;
    if (!pass || !engine_run_fed(engine, pass, feed, predictor->layout.bytes, &memory))
        return false;
    for (int i = 0; i < engine->network.model.graph.output_count; i++)
        if (!read_answers(predictor, i, pass->outputs[i], &memory, samples))
            return false;
    return true;
}

void predictor_close(Predictor *predictor) {
    if (predictor->engine)
        predictor->engine->backend->feed_close(predictor->engine->backend, &predictor->feed);
    *predictor = (Predictor){0};
}
