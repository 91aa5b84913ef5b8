#include "core/train/carried.h"

#include <string.h>

static const char name[] = "state.carried";

static int64_t value_count(const Engine *engine) {
    return engine->model.values[STORAGE_CARRIED];
}

static float *fetch(Engine *engine, Pool *pool) {
    float *values = POOL_NEW(pool, float, value_count(engine));
    return values && engine->backend->read(engine->backend, values, engine->memory.base[STORAGE_CARRIED],
                                           value_count(engine) * (int64_t)sizeof *values)
               ? values
               : NULL;
}

static bool put(Engine *engine, const float *values) {
    return engine->backend->write(engine->backend, engine->memory.base[STORAGE_CARRIED], values,
                                  value_count(engine) * (int64_t)sizeof *values);
}

bool carried_gather(Engine *engine, const Batching *batching) {
    const Graph *graph = &engine->model.graph;
    if (!value_count(engine) || ranks_count(engine->ranks) == 1)
        return true;
    const Range own = batching_share(batching, batching_samples(batching, 0), batching->rank);
    Pool pool = {0};
    float *values = fetch(engine, &pool);
    for (int id = 0; values && id < graph->tensor_count; id++) {
        const Tensor *tensor = graph->tensors[id];
        const int64_t streams = tensor->storage == STORAGE_CARRIED ? tensor->shape.dims[0] : 0;
        for (int64_t stream = 0; stream < streams; stream++)
            if (stream < own.begin || stream >= own.end)
                memset((char *)values + tensor->offset + stream * (tensor_bytes(tensor) / streams), 0,
                       (size_t)(tensor_bytes(tensor) / streams));
    }
    bool ok = values && ranks_reduce(engine->ranks, values, value_count(engine), true) && put(engine, values);
    pool_free(&pool);
    return ok;
}

bool carried_declare(const Engine *engine, SafetensorsWriter *writer) {
    return !value_count(engine) ||
           safetensors_declare(writer, name, sizeof(float), 1, &(int){(int)value_count(engine)});
}

bool carried_write(Engine *engine, SafetensorsWriter *writer) {
    Pool pool = {0};
    const float *values = value_count(engine) ? fetch(engine, &pool) : NULL;
    bool ok = !value_count(engine) ||
              (values && safetensors_append(writer, values, value_count(engine) * (int64_t)sizeof *values));
    pool_free(&pool);
    return ok;
}

bool carried_load(Engine *engine, const Safetensors *stored) {
    const StoredTensor *tensor = safetensors_find(stored, name);
    if (!value_count(engine))
        return true;
    if (!tensor || strcmp(tensor->dtype, "F32") != 0 || tensor->count != value_count(engine))
        return refuse("cannot resume from %s: it has no %s", stored->file.path, name);
    Pool pool = {0};
    float *values = POOL_NEW(&pool, float, tensor->count);
    bool ok = values &&
              input_read(&stored->file, tensor->offset, values, tensor->count * (int64_t)sizeof *values) &&
              put(engine, values);
    pool_free(&pool);
    return ok;
}
