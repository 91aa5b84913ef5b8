// Numbers distinct keys in the order of their first appearance.
#pragma once

#include "core/base/pool.h"

typedef struct {
    const char *bytes; // followed by a NUL
    size_t length;
} Key;

// A zeroed Dictionary is empty. A copy of the struct goes on finding just the keys that it had, even while
// another thread adds to the original.
typedef struct Dictionary {
    Key *keys;
    int count;
    int32_t *slots; // a key's number + 1, or 0
    int64_t slot_count;
} Dictionary;

// The key's number, or -1. Safe to call from several threads at once.
int dictionary_find(const Dictionary *dictionary, const char *key, size_t length);

// Gives a copy of a key that is not there yet the next number.
bool dictionary_add(Pool *pool, Dictionary *dictionary, const char *key, size_t length);

// The key's number, after adding it if need be; -1 where memory ran out.
int dictionary_intern(Pool *pool, Dictionary *dictionary, const char *key, size_t length);
