// Memory that a kernel is about to need. Arithmetic leaves the memory bus idle, so a product fetches a little
// of this as it goes, and the transforms around it then find their images in the cache.
#pragma once

#include "core/base/common.h"

typedef struct {
    struct {
        const char *next, *end;
    } spans[8];
    int count;
    int64_t pace; // bytes from one fetch to the next
} Lookahead;

// `values` may be NULL. A span that finds no room is left out.
static inline void lookahead_add(Lookahead *lookahead, const float *values, Range range) {
    if (values && range.begin < range.end && lookahead->count < COUNT_OF(lookahead->spans)) {
        lookahead->spans[lookahead->count].next = (const char *)(values + range.begin);
        lookahead->spans[lookahead->count++].end = (const char *)(values + range.end);
    }
}

// Takes enough for `steps` fetches, and returns how far to move with each; 0 when nothing is left.
static inline int64_t lookahead_take(Lookahead *lookahead, int64_t steps, const char **start) {
    if (!lookahead || !lookahead->count)
        return 0;
    const char **next = &lookahead->spans[lookahead->count - 1].next;
    *start = *next;
    if (lookahead->spans[lookahead->count - 1].end - *next <= steps * lookahead->pace)
        lookahead->count--;
    else
        *next += steps * lookahead->pace;
    return lookahead->pace;
}

static inline int64_t lookahead_bytes(const Lookahead *lookahead) {
    int64_t bytes = 0;
    for (int i = 0; i < lookahead->count; i++)
        bytes += lookahead->spans[i].end - lookahead->spans[i].next;
    return bytes;
}
