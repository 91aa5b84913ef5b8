// Places blocks of memory whose lives are all known. It leaves fewer gaps than taking them as they come, but
// pays no heed to what is in the cache, and takes time that grows with the square of their number.
#pragma once

#include "core/base/pool.h"

typedef struct {
    int64_t bytes;
    int first_call, last_call;
    int64_t offset;
} Block;

// Gives each block an offset, the largest first. `*peak` gets the end of the highest.
bool blocks_pack(Block *blocks, int count, int64_t *peak);
