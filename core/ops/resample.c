#include "core/ops/resample.h"

#include <string.h>

// How each output along one axis is mixed from `taps` neighbouring pixels of the window.
typedef struct {
    int64_t taps;
    int32_t *first; // [count]
    float *weights; // [count, taps]
} Filter;

typedef float Lanes __attribute__((vector_size(16), aligned(4), may_alias));
enum { LANES = 4 };

int64_t resample_scratch_floats(const double lengths[2], Shape to) {
    int64_t floats = 0, taps = 0;
    for (int axis = 0; axis < 2; axis++) {
        taps = crop_taps(&(CropAxis){.length = lengths[axis], .size = INT32_MAX}, to.dims[1 + axis]);
        floats += to.dims[1 + axis] * (1 + taps);
    }
    const int64_t reach = (int64_t)lengths[1] + 2 + taps;
    return floats + (reach + to.dims[2]) * to.dims[3] + 2L * LANES;
}

// Takes its memory from `*scratch`.
static Filter filter_make(const CropAxis *axis, int count, float **scratch) {
    const Filter filter = {crop_taps(axis, count), (void *)*scratch, *scratch + count};
    *scratch += count * (1 + filter.taps);
    for (int i = 0; i < count; i++)
        filter.first[i] = crop_weights(axis, count, i, filter.weights + i * filter.taps);
    return filter;
}

// Rows are mixed first, because that vectorises and leaves the slower direction few of them.
static void add_row(const void *row, DType dtype, float weight, int64_t count, float *restrict line) {
    if (dtype == DTYPE_U8)
        for (int64_t i = 0; i < count; i++)
            line[i] += weight * (float)((const uint8_t *)row)[i];
    else
        for (int64_t i = 0; i < count; i++)
            line[i] += weight * ((const float *)row)[i];
}

// Channels go four at a time. What is read past a pixel's own is written over by the next pixel.
static void mix_columns(const float *line, const Filter *across, Shape shape, float *mixed) {
    const int64_t channels = shape.dims[3], taps = across->taps, left = across->first[0];
    for (int64_t x = 0; x < shape.dims[2]; x++)
        for (int64_t c = 0; c < channels; c += LANES) {
            const float *values = line + (across->first[x] - left) * channels + c;
            Lanes sum = {0};
            for (int64_t tap = 0; tap < taps; tap++)
                sum += across->weights[x * taps + tap] * *(const Lanes *)(values + tap * channels);
            *(Lanes *)(mixed + x * channels + c) = sum;
        }
}

static void store_row(const float *mixed, DType dtype, int64_t count, uint8_t *restrict bytes) {
    if (dtype == DTYPE_F32)
        memcpy(bytes, mixed, (size_t)count * sizeof *mixed);
    for (int64_t i = 0; dtype == DTYPE_U8 && i < count; i++)
        bytes[i] = nearest_byte(mixed[i]);
}

void resample(const Crop *crop, const void *window, Shape shape, DType dtype, void *to, float *scratch) {
    const int height = shape.dims[1], width = shape.dims[2];
    const int64_t channels = shape.dims[3], pixel_bytes = channels * dtype_bytes(dtype);
    const Filter down = filter_make(&crop->axes[0], height, &scratch),
                 across = filter_make(&crop->axes[1], width, &scratch);
    const int64_t span = (across.first[width - 1] + across.taps - across.first[0]) * channels;
    float *mixed = scratch, *line = mixed + width * channels + LANES;
    for (int64_t row = 0; row < height; row++) {
        memset(line, 0, (size_t)(span + LANES) * sizeof *line);
        for (int64_t tap = 0; tap < down.taps; tap++)
            add_row((const char *)window +
                        ((down.first[row] + tap) * crop->stride + across.first[0]) * pixel_bytes,
                    dtype, down.weights[row * down.taps + tap], span, line);
        mix_columns(line, &across, shape, mixed);
        store_row(mixed, dtype, width * channels, (uint8_t *)to + row * width * pixel_bytes);
    }
}
