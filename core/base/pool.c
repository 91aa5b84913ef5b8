#include "core/base/pool.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// One heap block for each allocation keeps overruns visible to the address sanitizer.
typedef struct PoolBlock {
    struct PoolBlock *older;
    max_align_t data[];
} PoolBlock;

void *pool_alloc(Pool *pool, size_t count, size_t size) {
    size_t bytes = 0;
    bool possible = !__builtin_mul_overflow(count, size, &bytes) && bytes < PTRDIFF_MAX / 2;
    PoolBlock *block = possible ? calloc(1, sizeof *block + bytes) : NULL;
    if (!block) {
        fail("out of memory: could not allocate %.0f bytes", (double)count * (double)size);
        return NULL;
    }
    block->older = pool->newest;
    pool->newest = block;
    return block->data;
}

void *pool_copy(Pool *pool, const void *source, size_t bytes) {
    void *copy = pool_alloc(pool, bytes, 1);
    return copy && bytes ? memcpy(copy, source, bytes) : copy;
}

char *pool_text(Pool *pool, const char *text) {
    return pool_copy(pool, text, strlen(text) + 1);
}

char *pool_format(Pool *pool, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = pool_alloc(pool, size, 1);
    if (text) {
        va_start(arguments, format);
        vsnprintf(text, size, format, arguments);
        va_end(arguments);
    }
    return text;
}

bool pool_grow(Pool *pool, void *array, size_t count, size_t size) {
    if (count & (count - 1)) // capacities are powers of two, so only those counts can be full
        return true;
    void *items = NULL, *larger = pool_alloc(pool, count ? 2 * count : 1, size);
    if (!larger)
        return false;
    memcpy(&items, array, sizeof items);
    if (count)
        memcpy(larger, items, count * size);
    memcpy(array, &larger, sizeof larger);
    return true;
}

void pool_free(Pool *pool) {
    while (pool->newest) {
        PoolBlock *block = pool->newest;
        pool->newest = block->older;
        free(block);
    }
}
