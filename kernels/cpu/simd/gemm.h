// The single-threaded matrix product under dense layers and convolutions. It packs nothing: callers
// produce their operands in cache, in the layout that it reads, and that is its lead over a library's.
#pragma once

#include "kernels/cpu/simd/vec.h"

// `b` and `c` are walked in panels of this many columns, and `a` in strips of this many rows.
enum { PANEL = 64, STRIP = 6 };

// Memory that the caller is about to need. A product leaves the memory bus idle, so it fetches a little of
// this with every step, and the transforms around it then find their images in the cache.
typedef struct {
    struct {
        const char *next, *end;
    } spans[5];
    int count;
    int64_t pace; // bytes from one fetch to the next
} Lookahead;

// `values` may be NULL.
static inline void lookahead_add(Lookahead *lookahead, const float *values, Range range) {
    if (values && range.begin < range.end) {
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

// Spreads the fetching over products that make this many multiplications in all.
void lookahead_pace(Lookahead *lookahead, int64_t multiplications);

// c[rows, columns] = a[rows, depth] * b[depth, columns]. Strides count floats.
typedef struct {
    int64_t rows, columns, depth;
    const float *a;
    int64_t a_row, a_depth;
    const float *b;
    int64_t b_depth;
    float *c;
    int64_t c_row;
    bool accumulate;
    // What a small dense layer would otherwise spend a second pass on.
    const float *bias; // [columns], or NULL
    bool rectifies;    // ReLU, or its gradient where there is a gate
    const float *gate; // laid out as `c`
    // These may be NULL. They are fetched meanwhile.
    const float *upcoming;   // the next product's `b`, [depth, PANEL]
    const float *upcoming_a; // its `a`, if that is transposed, at the same strides
    Lookahead *lookahead;
} Gemm;

void gemm(const Gemm *product);

// The same where each panel of `b` starts `b_panel` after the last.
void gemm_panels(Gemm product, int64_t b_panel);

// to[columns, rows] = from[rows, columns], each with a stride between its rows.
void transpose(const float *from, int64_t from_stride, int64_t rows, int64_t columns, float *to,
               int64_t to_stride);
