// Winograd's transforms of whole tiles and filters, a vector of channels at a time.
#pragma once

#include "kernels/cpu/simd/conv.h"
#include "kernels/cpu/simd/gemm.h"
#include "kernels/cpu/simd/winograd_lines.h"

// One [rows, channels] matrix for each point of a tile, laid out as an operand of gemm. Strides count
// floats, and are odd numbers of cache lines, so that a tile's points do not fight over one cache set.
typedef struct {
    float *values;
    int64_t row, point, panel; // `panel`: from one PANEL of channels to the next
    int64_t size;
} Planes;

// Whole rows, for the operand whose values are broadcast.
static inline Planes planes_by_row(int points, int64_t rows, int64_t channels) {
    int64_t row = odd_lines(channels), point = (rows | 1) * row;
    return (Planes){.row = row, .point = point, .panel = PANEL, .size = points * point};
}

// Panels of channels, each contiguous, for the operand that is loaded as vectors and for results.
static inline Planes planes_by_panel(int points, int64_t rows, int64_t channels) {
    int64_t point = rows * PANEL + LINE_FLOATS, panel = points * point;
    return (Planes){.row = PANEL, .point = point, .panel = panel, .size = divide_up(channels, PANEL) * panel};
}

static inline Planes planes_at(Planes planes, float *values) {
    planes.values = values;
    return planes;
}

// How tiles lie over a batch of images. They are numbered across samples, so small images fill blocks too.
typedef struct {
    int height, width, channels;
    int down, across;   // tiles in one image
    int origin[2];      // of the first tile; negative where it starts in the padding
    int spacing[2];     // between a tile's pixels; under a dilation, so many tiles interleave
    const float *zeros; // [channels], read in place of a pixel outside the image
} Tiling;

// Filters as [rows, taps, channels], at any strides; a negative `tap` stride turns them round.
typedef struct {
    float *values;
    int64_t row, tap;
    int64_t channels;
} Filters;

// The points of a tile and of a filter that one product joins.
typedef struct {
    int tile, filter;
    bool repeats_filter; // of the pairing before it
} Pairing;

// "Spreading" goes to the points and "gathering" comes back. Row 0 of the planes is the first tile or filter.
typedef struct {
    const char *name;
    SchemeSizes sizes;
    int points, filter_points; // in a whole tile, and in a whole filter
    // `norm_map` is that of a deferred norm, or NULL.
    void (*spread_inputs)(const Tiling *tiling, const float *image, const float *norm_map, Range tiles,
                          Planes to);
    void (*spread_filters)(Filters filters, int64_t rows, Planes to);
    // One panel of channels; `bias` may be NULL, and so may the map that the epilogue's gate needs.
    void (*gather_outputs)(const Tiling *tiling, Planes from, Range tiles, Range channels, const float *bias,
                           Epilogue epilogue, const float *norm_map);
    // Also adds the pixels to `sums`, which has whole vectors of channels.
    void (*spread_outputs)(const Tiling *tiling, const float *image, Range tiles, Planes to, float *sums);
    void (*gather_filters)(Planes from, int64_t rows, Filters filters, bool accumulate);
    Pairing
        pairings[MOST_POINTS * MOST_POINTS + 1]; // one for each point of a tile, and a spare to look ahead to
} Scheme;

// A convolution in one direction as tiles. The data gradient is a convolution of dy with the filters
// turned round, so its `inputs` are y and its `outputs` x.
typedef struct {
    const Scheme *scheme; // NULL where Winograd would not pay
    Tiling inputs, outputs;
    int64_t tiles;
    int threads;
} TiledConv;

// The stretch of the batch, in floats, that some tiles' inputs or outputs lie in. Tiles past the last are
// left out. A prologue makes only this much, so it must hold every pixel that they read.
Range tiled_inputs_span(const TiledConv *conv, Range tiles);
Range tiled_outputs_span(const TiledConv *conv, Range tiles);

// Adds the parts of its images that a prologue, which may be NULL, reads to make this span.
void lookahead_add_sources(Lookahead *lookahead, const Prologue *prologue, Range span);

// Writes where each of a tile's output pixels starts in the batch, and returns their number.
int tiled_output_starts(const TiledConv *conv, int64_t tile, int64_t *starts);

bool tiled_conv(CpuCall *call, Convolution conv, ConvDirection direction, TiledConv *tiled);
