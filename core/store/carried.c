#include "core/store/carried.h"

#include <string.h>

// Its first axis is the streams. NULL for an op that carries none.
static const Tensor *carried_by(const Op *op) {
    for (int slot = 0; slot < OP_OWN_INPUTS; slot++)
        if (op->in[slot] && op->in[slot]->storage == STORAGE_CARRIED)
            return op->in[slot];
    return NULL;
}

static const char *stored_name(Pool *pool, const Op *op) {
    return pool_format(pool, "state.carried.%s", op->layer);
}

static int64_t value_count(const Engine *engine) {
    return engine->network.model.values[STORAGE_CARRIED];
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
    const Graph *graph = &engine->network.model.graph;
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
    bool ok = values &&
              ranks_exchange(engine->ranks,
                             (Parcel){EXCHANGE_SUM, values, value_count(engine) * (int64_t)sizeof *values}) &&
              put(engine, values);
    pool_free(&pool);
    return ok;
}

// The ops are in the order of their tensors' offsets, so the storage is written as it lies.
bool carried_declare(const Engine *engine, SafetensorsWriter *writer) {
    const Graph *graph = &engine->network.model.graph;
    Pool pool = {0};
    bool ok = true;
    for (const Op *op = graph->ops; ok && op < graph->ops + graph->op_count; op++) {
        const Tensor *state = carried_by(op);
        const char *name = state ? stored_name(&pool, op) : NULL;
        ok = !state ||
             (name && safetensors_declare(writer, name, sizeof(float), state->shape.rank, state->shape.dims));
    }
    pool_free(&pool);
    return ok;
}

bool carried_write(Engine *engine, SafetensorsWriter *writer) {
    Pool pool = {0};
    const float *values = value_count(engine) ? fetch(engine, &pool) : NULL;
    bool ok = !value_count(engine) ||
              (values && safetensors_append(writer, values, value_count(engine) * (int64_t)sizeof *values));
    pool_free(&pool);
    return ok;
}

static bool read_state(Pool *pool, const Safetensors *stored, const Op *op, char *values) {
    const Tensor *state = carried_by(op);
    const char *name = stored_name(pool, op);
    const StoredTensor *tensor = name ? safetensors_find(stored, name) : NULL;
    if (!tensor || strcmp(tensor->dtype, "F32") != 0 || tensor->count != tensor_count(state))
        return name && refuse("cannot resume from %s: it has no %s", stored->file.path, name);
    return input_read(&stored->file, tensor->offset, values + state->offset, tensor_bytes(state));
}

bool carried_load(Engine *engine, const Safetensors *stored) {
    const Graph *graph = &engine->network.model.graph;
    if (!value_count(engine))
        return true;
    Pool pool = {0};
    float *values = POOL_NEW(&pool, float, value_count(engine));
    bool ok = values != NULL;
    for (const Op *op = graph->ops; ok && op < graph->ops + graph->op_count; op++)
        ok = !carried_by(op) || read_state(&pool, stored, op, (char *)values);
    ok = ok && put(engine, values);
    pool_free(&pool);
    return ok;
}
