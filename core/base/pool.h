// A pool owns many allocations and frees them together. A zeroed Pool is empty and ready.
// Every function returns zeroed memory, or NULL with the error set.
#pragma once

#include "core/base/error.h"

typedef struct {
    struct PoolBlock *newest;
} Pool;

void *pool_alloc(Pool *pool, size_t count, size_t size);
void *pool_copy(Pool *pool, const void *source, size_t bytes);
char *pool_text(Pool *pool, const char *text);
PRINTF_LIKE(2) char *pool_format(Pool *pool, const char *format, ...);
void pool_free(Pool *pool);

// Makes room for one more item in an array that only this function has allocated (NULL at first).
// `array` is the address of the array's pointer.
bool pool_grow(Pool *pool, void *array, size_t count, size_t size);

#define POOL_NEW(pool, type, count) ((type *)pool_alloc(pool, (size_t)(count), sizeof(type)))
#define POOL_APPEND(pool, array, count, item) \
    (pool_grow(pool, &(array), (size_t)(count), sizeof(*(array))) && ((array)[(count)++] = (item), true))
