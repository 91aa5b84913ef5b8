#include "tests/cudasim/convolution.h"

#include "tests/cudasim/matrix.h"

#include <stdlib.h>
#include <string.h>

enum { BATCH, HEIGHT, WIDTH, CHANNELS };
enum { BAND_PIXELS = 128 };

// Some consecutive pixels of y, in one group of channels.
typedef struct {
    const Convolution *convolution;
    float *dense[ROLES];
    float *patches; // [pixels, taps, channels of a group]
    int64_t group, first_pixel, pixels;
} Band;

// The group's channels of x that a tap of the filter meets for a pixel of y. NULL in the padding.
static float *input_under(const Band *band, const int64_t pixel[3], int64_t tap_row, int64_t tap_column) {
    const Window *window = &band->convolution->window;
    const int64_t *x = band->convolution->tensors[ROLE_X].sizes;
    const int64_t *w = band->convolution->tensors[ROLE_W].sizes;
    if (window->flipped) {
        tap_row = w[HEIGHT] - 1 - tap_row;
        tap_column = w[WIDTH] - 1 - tap_column;
    }
    int64_t row = pixel[HEIGHT] * window->strides[0] - window->padding[0] + tap_row * window->dilations[0];
    int64_t column =
        pixel[WIDTH] * window->strides[1] - window->padding[1] + tap_column * window->dilations[1];
    if (row < 0 || row >= x[HEIGHT] || column < 0 || column >= x[WIDTH])
        return NULL;
    return band->dense[ROLE_X] + ((pixel[BATCH] * x[HEIGHT] + row) * x[WIDTH] + column) * x[CHANNELS] +
           band->group * w[CHANNELS];
}

static void add(float *restrict to, const float *restrict from, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] += from[i];
}

// Adds x to the patches, or the patches to x.
static void move_patches(const Band *band, bool into_x) {
    const int64_t *y = band->convolution->tensors[ROLE_Y].sizes;
    const int64_t *w = band->convolution->tensors[ROLE_W].sizes;
    float *patch = band->patches;
    for (int64_t p = band->first_pixel; p < band->first_pixel + band->pixels; p++) {
        int64_t pixel[3] = {p / y[WIDTH] / y[HEIGHT], p / y[WIDTH] % y[HEIGHT], p % y[WIDTH]};
        for (int64_t row = 0; row < w[HEIGHT]; row++)
            for (int64_t column = 0; column < w[WIDTH]; column++, patch += w[CHANNELS]) {
                float *input = input_under(band, pixel, row, column);
                if (input)
                    add(into_x ? input : patch, into_x ? patch : input, w[CHANNELS]);
            }
    }
}

static void convolve_band(const Band *band, int64_t filters, int64_t patch_size) {
    int64_t all_filters = band->convolution->tensors[ROLE_Y].sizes[CHANNELS];
    Matrix y = {band->dense[ROLE_Y] + band->first_pixel * all_filters + band->group * filters, all_filters,
                1};
    Matrix w = {band->dense[ROLE_W] + band->group * filters * patch_size, patch_size, 1};
    Matrix patches = {band->patches, patch_size, 1};
    memset(band->patches, 0, (size_t)(band->pixels * patch_size) * sizeof(float));
    if (band->convolution->output == ROLE_X) {
        multiply_add(band->pixels, patch_size, filters, y, w, patches);
        move_patches(band, true);
        return;
    }
    move_patches(band, false);
    if (band->convolution->output == ROLE_Y)
        multiply_add(band->pixels, filters, patch_size, patches, transposed(w), y);
    else
        multiply_add(filters, patch_size, band->pixels, transposed(y), patches, w);
}

// A NaN stays one, so that reading what was never written shows.
static void finish(const Convolution *convolution, float *result, const float *bias) {
    int64_t count = tensor_count(&convolution->tensors[convolution->output]);
    int64_t channels = tensor_count(&convolution->tensors[ROLE_BIAS]);
    for (int64_t i = 0; i < count; i++) {
        float value = convolution->alpha * result[i] + (channels ? bias[i % channels] : -0.0f);
        result[i] = convolution->relu && value < 0 ? 0 : value;
    }
}

void convolve(const Convolution *convolution) {
    const Tensor *tensors = convolution->tensors;
    const int64_t *y = tensors[ROLE_Y].sizes, *w = tensors[ROLE_W].sizes;
    int64_t groups = tensors[ROLE_X].sizes[CHANNELS] / w[CHANNELS];
    int64_t pixels = y[BATCH] * y[HEIGHT] * y[WIDTH], patch_size = w[HEIGHT] * w[WIDTH] * w[CHANNELS];

    Band band = {convolution, .patches = allocate((size_t)(BAND_PIXELS * patch_size) * sizeof(float))};
    for (Role role = 0; role < ROLES; role++)
        band.dense[role] =
            role == convolution->output
                ? allocate((size_t)tensor_count(&tensors[role]) * sizeof(float))
                : tensor_load(&tensors[role], role == ROLE_BIAS ? ROUND_NONE : convolution->rounding);
    for (band.first_pixel = 0; band.first_pixel < pixels; band.first_pixel += BAND_PIXELS) {
        band.pixels = min64(BAND_PIXELS, pixels - band.first_pixel);
        for (band.group = 0; band.group < groups; band.group++)
            convolve_band(&band, y[CHANNELS] / groups, patch_size);
    }
    finish(convolution, band.dense[convolution->output], band.dense[ROLE_BIAS]);
    tensor_store(&tensors[convolution->output], band.dense[convolution->output], 1, convolution->beta);
    for (Role role = 0; role < ROLES; role++)
        free(band.dense[role]);
    free(band.patches);
}
