#include "core/engine/state.h"

enum { MOST_VALUES = 1 << 16 }; // at a time

// For values that all lie in one rank's share.
typedef struct {
    enum { REQUEST_END, REQUEST_READ, REQUEST_WRITE } kind;
    Storage storage;
    Range room, values; // the second counts from the start of the first
} Request;

// Every rank calls it. A storage that is whole gets what is written on all of them.
static bool carry_out(Engine *engine, Request request, float *values) {
    const Shards shards = engine->shards;
    const int64_t share = (request.room.end - request.room.begin) / shards.count,
                  bytes = (request.values.end - request.values.begin) * (int64_t)sizeof *values;
    const int owner = (int)(request.values.begin / share);
    const bool is_whole = !holds_only_shares(shards, request.storage);
    const int64_t first =
        is_whole ? request.room.begin + request.values.begin
                 : own_share(shards, request.storage, request.room).begin + request.values.begin % share;
    float *device = (float *)engine->memory.base[request.storage] + first;
    if (request.kind == REQUEST_WRITE)
        return ranks_broadcast(engine->ranks, values, bytes) &&
               ((!is_whole && owner != shards.rank) || engine_write_weights(engine, device, values, bytes));
    return (owner != shards.rank || engine->backend->read(engine->backend, values, device, bytes)) &&
           (owner == 0 || ranks_broadcast_from(engine->ranks, owner, values, bytes));
}

static bool ask(Engine *engine, Request request, StatePiece piece, float *values) {
    const int64_t share = piece.parameter->room / engine->shards.count;
    request.storage = piece.storage;
    request.room = parameter_room(piece.parameter);
    for (int64_t first = piece.values.begin; first < piece.values.end; first = request.values.end) {
        request.values =
            (Range){first, min64(min64(first + MOST_VALUES, (first / share + 1) * share), piece.values.end)};
        if (!ranks_broadcast(engine->ranks, &request, sizeof request) ||
            !carry_out(engine, request, values + first - piece.values.begin))
            return false;
    }
    return true;
}

static float *address_of(const Engine *engine, StatePiece piece) {
    return (float *)engine->memory.base[piece.storage] + parameter_room(piece.parameter).begin +
           piece.values.begin;
}

static int64_t bytes_of(StatePiece piece) {
    return (piece.values.end - piece.values.begin) * (int64_t)sizeof(float);
}

bool state_read(Engine *engine, StatePiece piece, float *values) {
    return is_sharded(engine->shards, piece.storage)
               ? ask(engine, (Request){.kind = REQUEST_READ}, piece, values)
               : engine->backend->read(engine->backend, values, address_of(engine, piece), bytes_of(piece));
}

// Rank 0 only sends them, so they stay as they are.
bool state_write(Engine *engine, StatePiece piece, const float *values) {
    return is_sharded(engine->shards, piece.storage)
               ? ask(engine, (Request){.kind = REQUEST_WRITE}, piece, (float *)values)
               : engine_write_weights(engine, address_of(engine, piece), values, bytes_of(piece));
}

bool state_serve(Engine *engine, bool ok) {
    Request request = {.kind = REQUEST_END};
    if (!engine->shards.mode)
        return ok;
    if (ranks_leads(engine->ranks))
        return ranks_broadcast(engine->ranks, &request, sizeof request) && ok;
    Pool pool = {0};
    float *values = POOL_NEW(&pool, float, MOST_VALUES);
    do
        ok = values && ranks_broadcast(engine->ranks, &request, sizeof request) &&
             (request.kind == REQUEST_END || carry_out(engine, request, values));
    while (ok && request.kind != REQUEST_END);
    pool_free(&pool);
    return ok;
}
