// Turns samples as they lie on disk (bytes or floats, planar or not) into normalised, augmented floats.
#pragma once

#include "core/base/random.h"
#include "core/ops/op.h"

// What moves into a shifted image: black, or a mirror of its edge.
typedef enum { SHIFT_ZERO, SHIFT_REFLECT } ShiftMode;

// Alternating flips show each image both ways in any two epochs in a row, which chance does not.
typedef enum { FLIP_NEVER, FLIP_AT_RANDOM, FLIP_ALTERNATE } FlipMode;

// Applied while training, in this order.
typedef struct {
    int shift; // the most pixels an image moves along each axis
    ShiftMode shift_mode;
    FlipMode flip;
    int cutout; // the side of a square that is set to the mean
} Augmentation;

typedef struct {
    bool planar; // an image's values lie in C, H, W order, though its shape says H, W, C
    Augmentation augmentation;
    int test_shift; // while evaluating, along both axes
    bool test_flip;
} InputAttributes;

enum {
    INPUT_RAW,
    INPUT_SCALING, // [2, C]: y = (raw - scaling[0]) * scaling[1]
    INPUT_FLIPS,   // U8 [N], from the loader; only for alternating flips
};

extern const OpType input_op;

static inline bool input_augments(const InputAttributes *input, bool training) {
    const Augmentation *augment = &input->augmentation;
    return training ? augment->shift || augment->flip || augment->cutout
                    : input->test_shift || input->test_flip;
}

// What chance chose for one sample. Arrays are [H, W].
typedef struct {
    int size[2], shift[2], cut_begin[2], cut_end[2];
    bool reflect, flip;
} View;

EVERYWHERE View input_view(const InputAttributes *input, bool training, const StepValues *step,
                           const uint8_t *flips, int64_t sample, int height, int width) {
    const Augmentation *augment = &input->augmentation;
    View view = {{height, width}, {input->test_shift, input->test_shift}, {0, 0},
                 {0, 0},          augment->shift_mode == SHIFT_REFLECT,   input->test_flip};
    if (!training)
        return view;
    uint64_t key = random_bits(random_bits(step->random_key, 0), (uint64_t)(step->first_sample + sample));
    for (int axis = 0; axis < 2; axis++) {
        view.shift[axis] = (int)random_below(key, (uint64_t)axis, 2 * augment->shift + 1) - augment->shift;
        view.cut_begin[axis] = (int)random_below(key, 2U + axis, view.size[axis]) - augment->cutout / 2;
        view.cut_end[axis] = view.cut_begin[axis] + augment->cutout;
    }
    view.flip = augment->flip == FLIP_ALTERNATE ? flips[sample] : augment->flip && random_bits(key, 4) & 1;
    return view;
}

// The position in the raw image that shows at `position`, or -1 for black.
EVERYWHERE int view_source(const View *view, int axis, int position) {
    int last = view->size[axis] - 1;
    int source = (axis == 1 && view->flip ? last - position : position) + view->shift[axis];
    if (source >= 0 && source <= last)
        return source;
    return !view->reflect ? -1 : source < 0 ? -source : 2 * last - source;
}

EVERYWHERE bool view_cuts(const View *view, int axis, int position) {
    return position >= view->cut_begin[axis] && position < view->cut_end[axis];
}
