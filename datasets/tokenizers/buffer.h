// Memory that a tokenizer fills anew for each text, and that grows to the longest.
#pragma once

#include <string.h>

#include "core/base/pool.h"

// Set `pool` in a zeroed one.
typedef struct {
    Pool *pool;
    void *data;
    size_t bytes, capacity;
} Buffer;

// Makes room for `more` bytes after those that it holds.
static inline bool buffer_reserve(Buffer *buffer, size_t more) {
    if (buffer->data && buffer->bytes + more <= buffer->capacity)
        return true;
    const size_t capacity = 2 * (buffer->bytes + more);
    void *larger = pool_alloc(buffer->pool, capacity, 1);
    if (!larger)
        return false;
    buffer->data = buffer->data ? memcpy(larger, buffer->data, buffer->bytes) : larger;
    buffer->capacity = capacity;
    return true;
}

static inline bool buffer_add(Buffer *buffer, const void *data, size_t bytes) {
    if (!buffer_reserve(buffer, bytes))
        return false;
    memcpy((char *)buffer->data + buffer->bytes, data, bytes);
    buffer->bytes += bytes;
    return true;
}

static inline bool buffer_add_id(Buffer *ids, int32_t id) {
    return buffer_add(ids, &id, sizeof id);
}
