#include "kernels/cpu/simd/stencil.h"

enum { MOST_TAPS = 1024, MOST_PHASES = 1024 };

bool stencil_suits(Convolution conv) {
    const Window *window = conv.window;
    return window->kernel[0] * window->kernel[1] <= MOST_TAPS &&
           window->stride[0] * window->stride[1] <= MOST_PHASES;
}

static Side side_of(const Tensor *image, int groups) {
    const int *dims = image->shape.dims;
    return (Side){dims[1], dims[2], dims[3], dims[3] / groups};
}

static void add_taps(const Window *window, bool reversed, Phase *phase) {
    for (int index = 0; index < window->kernel[0] * window->kernel[1]; index++) {
        Tap tap = {index, {index / window->kernel[1], index % window->kernel[1]}};
        bool meets = true;
        for (int axis = 0; axis < 2; axis++) {
            int ahead = window_source(window, axis, 0, tap.offset[axis]), back = phase->first[axis] - ahead;
            meets &= !reversed || back % window->stride[axis] == 0;
            tap.offset[axis] = reversed ? back / window->stride[axis] : ahead;
        }
        if (meets)
            phase->taps[phase->tap_count++] = tap;
    }
}

bool stencil_build(Pool *pool, Convolution conv, ConvDirection direction, Stencil *stencil) {
    const Window *window = conv.window;
    bool reversed = direction == CONV_DATA_GRADIENT;
    const Tensor *result = reversed ? conv.x : conv.y;
    *stencil = (Stencil){side_of(reversed ? conv.y : conv.x, conv.groups), side_of(result, conv.groups),
                         result->shape.dims[0], window->kernel[0] * window->kernel[1], .reversed = reversed};
    stencil->pixel_for_pixel = stencil->taps == 1 && window->stride[0] * window->stride[1] == 1 &&
                               tensor_rows(conv.x) == tensor_rows(conv.y);
    int phases[2];
    for (int axis = 0; axis < 2; axis++) {
        stencil->source_step[axis] = reversed ? 1 : window->stride[axis];
        stencil->result_step[axis] = reversed ? window->stride[axis] : 1;
        phases[axis] = (int)min64(stencil->result_step[axis], result->shape.dims[1 + axis]);
    }
    stencil->phase_count = phases[0] * phases[1];
    stencil->phases = POOL_NEW(pool, Phase, stencil->phase_count);
    Tap *taps = POOL_NEW(pool, Tap, stencil->taps); // each belongs to one phase at most
    if (!stencil->phases || !taps)
        return false;
    for (int i = 0; i < stencil->phase_count; i++) {
        Phase *phase = &stencil->phases[i];
        *phase = (Phase){{i / phases[1], i % phases[1]}, .taps = taps};
        for (int axis = 0; axis < 2; axis++)
            phase->count[axis] =
                (int)divide_up(result->shape.dims[1 + axis] - phase->first[axis], stencil->result_step[axis]);
        add_taps(window, reversed, phase);
        taps += phase->tap_count;
    }
    return true;
}
