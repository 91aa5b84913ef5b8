#include "datasets/common/picture.h"

#include <math.h>
#include <string.h>

#include "core/base/pool.h"

// How each of `count` outputs along one axis is mixed from `taps` neighbouring inputs.
typedef struct {
    int taps;
    int *first;     // [count]
    float *weights; // [count, taps]
} Filter;

static bool filter_make(Pool *pool, Filter *filter, int inputs, double start, double length, int count) {
    double step = length / count, reach = fmax(step, 1);
    filter->taps = (int)fmin(ceil(2 * reach), inputs);
    filter->first = POOL_NEW(pool, int, count);
    filter->weights = POOL_NEW(pool, float, (int64_t)count * filter->taps);
    for (int i = 0; filter->first && filter->weights && i < count; i++) {
        double centre = start + (i + 0.5) * step - 0.5;
        float *weights = filter->weights + (int64_t)i * filter->taps, sum = 0;
        filter->first[i] = (int)clamp64((int64_t)floor(centre - reach) + 1, 0, inputs - filter->taps);
        for (int tap = 0; tap < filter->taps; tap++)
            sum += weights[tap] = (float)fmax(1 - fabs(filter->first[i] + tap - centre) / reach, 0);
        for (int tap = 0; tap < filter->taps; tap++)
            weights[tap] /= sum;
    }
    return filter->first && filter->weights;
}

// Rows are mixed first, because that vectorises and leaves the slower direction few of them.
static void mix_rows(const Picture *from, const Filter *down, int row, Range span, float *restrict line) {
    memset(line + span.begin, 0, (size_t)(span.end - span.begin) * sizeof *line);
    for (int tap = 0; tap < down->taps; tap++) {
        int64_t start = (int64_t)(down->first[row] + tap) * from->width * from->channels;
        float weight = down->weights[(int64_t)row * down->taps + tap];
        if (from->dtype == DTYPE_U8)
            for (int64_t i = span.begin; i < span.end; i++)
                line[i] += weight * (float)((const uint8_t *)from->values)[start + i];
        else
            for (int64_t i = span.begin; i < span.end; i++)
                line[i] += weight * ((const float *)from->values)[start + i];
    }
}

typedef float Lanes __attribute__((vector_size(16), aligned(4), may_alias));
enum { LANES = 4 };

// Channels go four at a time. What is read past a pixel's own is written over by the next pixel.
static void mix_columns(const float *line, const Filter *across, const Picture *to, float *mixed) {
    const int64_t channels = to->channels, taps = across->taps;
    for (int64_t x = 0; x < to->width; x++)
        for (int64_t c = 0; c < channels; c += LANES) {
            const float *values = line + across->first[x] * channels + c;
            Lanes sum = {0};
            for (int64_t tap = 0; tap < taps; tap++)
                sum += across->weights[x * taps + tap] * *(const Lanes *)(values + tap * channels);
            *(Lanes *)(mixed + x * channels + c) = sum;
        }
}

static void store_row(const float *mixed, const Picture *to, int row) {
    int64_t count = (int64_t)to->width * to->channels;
    uint8_t *restrict bytes = (uint8_t *)to->values + row * count * dtype_bytes(to->dtype);
    if (to->dtype == DTYPE_F32)
        memcpy(bytes, mixed, (size_t)count * sizeof *mixed);
    for (int64_t i = 0; to->dtype == DTYPE_U8 && i < count; i++)
        bytes[i] = (uint8_t)(mixed[i] + 0.5F); // NOLINT(bugprone-incorrect-roundings): never negative
}

bool picture_resize(const Picture *from, Box box, const Picture *to) {
    Pool pool = {0};
    Filter across, down;
    const int64_t channels = from->channels;
    float *line = POOL_NEW(&pool, float, from->width *channels + LANES),
          *mixed = POOL_NEW(&pool, float, to->width *channels + LANES);
    bool ok = line && mixed && filter_make(&pool, &across, from->width, box.left, box.width, to->width) &&
              filter_make(&pool, &down, from->height, box.top, box.height, to->height);
    for (int row = 0; ok && row < to->height; row++) {
        Range span = {across.first[0] * channels, (across.first[to->width - 1] + across.taps) * channels};
        mix_rows(from, &down, row, span, line);
        mix_columns(line, &across, to, mixed);
        store_row(mixed, to, row);
    }
    pool_free(&pool);
    return ok;
}

// torchvision's Resize and CenterCrop: the long side shrinks to a whole number of pixels, and the crop starts
// on one of them, which keeps a picture that needs no resizing sharp.
static void centre_on_long_side(int length, int64_t resized, int wanted, double *start, double *kept) {
    double scale = length / (double)resized;
    *start = nearbyint((double)(resized - wanted) / 2) * scale;
    *kept = wanted * scale;
}

Box box_in_centre(const Picture *picture, const Picture *like) {
    Box box = {0, 0, picture->width, picture->height};
    int64_t wide = (int64_t)picture->width * like->height, tall = (int64_t)picture->height * like->width;
    if (wide > tall)
        centre_on_long_side(picture->width, wide / picture->height, like->width, &box.left, &box.width);
    else
        centre_on_long_side(picture->height, tall / picture->width, like->height, &box.top, &box.height);
    return box;
}
