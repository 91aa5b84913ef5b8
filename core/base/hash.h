// XXH3-64, which guards against damage and mix-ups at the speed of memory. It is not cryptographic.
#pragma once

#include "core/base/common.h"

#define XXH_STATIC_LINKING_ONLY // shows the state's layout, so that it can live on the stack
#include <xxhash.h>

typedef XXH3_state_t Hash;

static inline void hash_start(Hash *hash) {
    XXH3_INITSTATE(hash);
    XXH3_64bits_reset(hash);
}

static inline void hash_add(Hash *hash, const void *data, size_t bytes) {
    XXH3_64bits_update(hash, data, bytes);
}

static inline uint64_t hash_value(const Hash *hash) {
    return XXH3_64bits_digest(hash);
}

static inline uint64_t hash_of(const void *data, size_t bytes) {
    return XXH3_64bits(data, bytes);
}
