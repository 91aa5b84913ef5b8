// A convolution's forward direction or data gradient in one form: each pixel of the result gathers some taps
// of the source. Under a stride, the data gradient's pixels fall into phases, which meet different taps.
#pragma once

#include "kernels/cpu/simd/conv.h"

typedef struct {
    int index;     // in the kernel
    int offset[2]; // [H, W], in the source
} Tap;

// Its pixel (i, j) is the result's `first + (i, j) * result_step`, and reads `(i, j) * source_step + offset`.
typedef struct {
    int first[2], count[2];
    Tap *taps;
    int tap_count;
} Phase;

typedef struct {
    int height, width, channels;
    int group; // channels in each
} Side;

typedef struct {
    Side source, result;
    int samples, taps;
    int source_step[2], result_step[2];
    bool reversed;        // the data gradient
    bool pixel_for_pixel; // 1x1, without a stride or padding
    Phase *phases;        // the first has the most pixels
    int phase_count;
} Stencil;

// Whether the tables for these methods stay small.
bool stencil_suits(Convolution conv);

// The weight gradient gets the forward stencil.
bool stencil_build(Pool *pool, Convolution conv, ConvDirection direction, Stencil *stencil);

// Where the weights lie that make one channel of the result: at `start + tap * tap_step + source *
// source_step`, for each source channel of its group.
typedef struct {
    int64_t start, tap_step, source_step;
} WeightWalk;

static inline WeightWalk stencil_weights(const Stencil *stencil, int channel) {
    int64_t taps = stencil->taps, sources = stencil->source.group, results = stencil->result.group;
    if (!stencil->reversed)
        return (WeightWalk){channel * taps * sources, sources, 1};
    return (WeightWalk){channel / results * sources * taps * results + channel % results, results,
                        taps * results};
}

// A phase's pixels in order, through all the samples.
typedef struct {
    int sample, i, j;
} Cursor;

static inline Cursor cursor_at(const Phase *phase, int64_t pixel) {
    int line = (int)pixel / phase->count[1];
    return (Cursor){line / phase->count[0], line % phase->count[0], (int)pixel % phase->count[1]};
}

static inline void cursor_advance(const Phase *phase, Cursor *cursor) {
    cursor->j = cursor->j + 1 < phase->count[1] ? cursor->j + 1 : 0;
    if (!cursor->j)
        cursor->i = cursor->i + 1 < phase->count[0] ? cursor->i + 1 : 0;
    cursor->sample += !cursor->j && !cursor->i;
}

// The place in the source that a pixel's taps are offset from.
typedef struct {
    int h, w;
    int64_t at; // in floats
} Anchor;

static inline Anchor stencil_anchor(const Stencil *stencil, Cursor cursor) {
    Side side = stencil->source;
    int h = cursor.i * stencil->source_step[0], w = cursor.j * stencil->source_step[1];
    return (Anchor){h, w, (((int64_t)cursor.sample * side.height + h) * side.width + w) * side.channels};
}

// The pixel of `source` that a tap reads, or `padding`.
static inline const float *tap_source(Side side, const float *source, Anchor anchor, Tap tap,
                                      const float *padding) {
    bool inside = (unsigned)(anchor.h + tap.offset[0]) < (unsigned)side.height &&
                  (unsigned)(anchor.w + tap.offset[1]) < (unsigned)side.width;
    return inside
               ? source + (anchor.at + ((int64_t)tap.offset[0] * side.width + tap.offset[1]) * side.channels)
               : padding;
}

// Where a pixel starts in the result, in floats.
static inline int64_t stencil_result(const Stencil *stencil, const Phase *phase, Cursor cursor) {
    Side side = stencil->result;
    int h = phase->first[0] + cursor.i * stencil->result_step[0],
        w = phase->first[1] + cursor.j * stencil->result_step[1];
    return (((int64_t)cursor.sample * side.height + h) * side.width + w) * side.channels;
}
