#include "core/ops/crop.h"

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    const CropAttributes *own = op->attributes;
    out[0] = (Tensor){.shape = own->shape, .dtype = op->in[CROP_WINDOWS]->dtype};
    out[0].shape.dims[0] = op->in[CROP_WINDOWS]->shape.dims[0];
    return true;
}

static void reference(const Op *op, const Operands *data) {
    const CropAttributes *own = op->attributes;
    for (int64_t sample = 0; sample < op->out[0]->shape.dims[0]; sample++) {
        const RawImage to = image_of_sample(reference_image(op->out[0], data->out[0], own->planar), sample);
        const Crop crop = crop_of_sample(data->in[CROP_PARTS], sample, to);
        RawImage window = image_after(reference_image(op->out[0], data->in[CROP_WINDOWS], own->planar),
                                      sample * tensor_width(op->in[CROP_WINDOWS]));
        window.width = (int)crop.stride;
        for (int h = 0; h < to.height; h++)
            for (int w = 0; w < to.width; w++) {
                CropTaps down = {0}, across = {0};
                crop_find_taps(&crop.axes[0], to.height, h, &down);
                crop_find_taps(&crop.axes[1], to.width, w, &across);
                for (int c = 0; c < to.channels; c++)
                    image_set(to, h, w, c, cropped_value(window, &down, &across, c));
            }
    }
}

// For results of 20x24. The windows have up to 1,500 pixels.
static const Crop of_photos[] = {
    {{{3.3, 25.1, 30, 2}, {41.7, 33.9, 90, 40}}, 38}, {{{0, 30, 30, 0}, {0, 40, 40, 0}}, 40},
    {{{21.2, 8.8, 30, 19}, {30.5, 9.5, 40, 28}}, 40}, {{{0.1, 0.8, 1, 0}, {0.4, 0.6, 1, 0}}, 1},
    {{{0, 15, 15, 0}, {2, 96, 100, 0}}, 100},         {.stride = 0},
};

// For images of 9x7.
static const Crop of_arrays[] = {
    {{{1.5, 6.2, 9, 0}, {0.3, 5.9, 7, 0}}, 7},
    {{{5.75, 3.25, 9, 0}, {4, 3, 7, 0}}, 7},
};

static const OpSample samples[] = {
    {&(CropAttributes){DIMS(1, 20, 24, 3)}, {{DIMS(6, 4500), DTYPE_U8, 0, 256}, RECORDS(of_photos)}},
    {&(CropAttributes){DIMS(1, 20, 24, 1)}, {{DIMS(6, 1501), DTYPE_U8, 0, 256}, RECORDS(of_photos)}},
    {&(CropAttributes){DIMS(1, 9, 7, 3), true}, {{DIMS(2, 189), DTYPE_U8, 0, 256}, RECORDS(of_arrays)}},
    {&(CropAttributes){DIMS(1, 9, 7, 2), true}, {{DIMS(2, 126)}, RECORDS(of_arrays)}},
    {&(CropAttributes){DIMS(1, 9, 7, 6)}, {{DIMS(2, 378)}, RECORDS(of_arrays)}},
};

const OpType crop_op = {
    .name = "crop",
    .infer = infer,
    .reference = reference,
    OP_SAMPLES(samples),
    .takes_raw = true,
    .records = SLOT(CROP_PARTS),
};
