// Unsigned numbers of up to four bytes in a file.
#pragma once

#include "core/base/common.h"

static inline int64_t big_endian(const uint8_t *at, int bytes) {
    int64_t value = 0;
    for (int i = 0; i < bytes; i++)
        value = value << 8 | at[i];
    return value;
}

static inline int64_t little_endian(const uint8_t *at, int bytes) {
    int64_t value = 0;
    for (int i = bytes; i-- > 0;)
        value = value << 8 | at[i];
    return value;
}
