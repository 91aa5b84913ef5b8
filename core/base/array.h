// For an array that grows too large or lives too long for a pool, which keeps every earlier copy.
#pragma once

#include <stdlib.h>

#include "core/base/error.h"

// `array` is the address of the array's pointer, which stays as it was after a failure.
static inline bool array_resize(void *array, int64_t count, size_t size) {
    void *resized = realloc(*(void **)array, (size_t)count * size);
    if (resized)
        *(void **)array = resized;
    return resized || fail("out of memory");
}

#define ARRAY_RESIZE(array, count) array_resize((void *)&(array), count, sizeof *(array))
