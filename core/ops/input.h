// Turns samples as they lie on disk (bytes or floats, planar or not) into normalised floats. On the way an
// image may be shifted, mirrored and partly blanked.
#pragma once

#include "core/ops/op.h"

// A rectangle of pixels. Arrays are [H, W], here and in the other ops on images.
typedef struct {
    int32_t begin[2], end[2];
} Patch;

// Zeros leave an image as it is.
typedef struct {
    int16_t shift[2];
    bool flip[2];
    bool reflect; // what moves in is a mirror of the edge, and not black
} View;

// Parts of the result that are set to the mean. They may be empty, or reach past its edge.
typedef struct {
    Patch cutout, erased;
} Blanks;

typedef struct {
    bool planar; // an image's values lie in C, H, W order, though its shape says H, W, C
    View view;   // of every sample, without INPUT_VIEWS
} InputAttributes;

enum {
    INPUT_RAW,
    INPUT_SCALING, // [2, C]: y = (raw - scaling[0]) * scaling[1]
    INPUT_VIEWS,   // optional: a View for each sample, as U8 [N, sizeof(View)]
    INPUT_BLANKS,  // optional: likewise, its Blanks
};

extern const OpType input_op;

static inline bool view_moves(const View *view) {
    return view->shift[0] || view->shift[1] || view->flip[0] || view->flip[1];
}

// Whether each value stays at its index.
static inline bool input_keeps_order(const Op *op) {
    const InputAttributes *input = (const InputAttributes *)op->attributes;
    return !op->in[INPUT_VIEWS] && !op->in[INPUT_BLANKS] && !view_moves(&input->view) &&
           !(input->planar && tensor_width(op->in[INPUT_RAW]) > 1);
}

static inline const View *input_view(const Op *op, const Operands *data, int64_t sample) {
    return op->in[INPUT_VIEWS] ? (const View *)data->in[INPUT_VIEWS] + sample
                               : &((const InputAttributes *)op->attributes)->view;
}

// The position in the raw image that shows at `position`, of `size` along the axis; or -1 for black.
EVERYWHERE int view_source(const View *view, int axis, int position, int size) {
    int last = size - 1;
    int source = (view->flip[axis] ? last - position : position) + view->shift[axis];
    if (source >= 0 && source <= last)
        return source;
    return !view->reflect ? -1 : source < 0 ? -source : 2 * last - source;
}

EVERYWHERE bool patch_has(const Patch *patch, int h, int w) {
    return h >= patch->begin[0] && h < patch->end[0] && w >= patch->begin[1] && w < patch->end[1];
}

// `blanks` may be NULL.
EVERYWHERE bool is_blanked(const Blanks *blanks, int64_t sample, int h, int w) {
    return blanks && (patch_has(&blanks[sample].cutout, h, w) || patch_has(&blanks[sample].erased, h, w));
}
