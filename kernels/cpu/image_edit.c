// This is not in simd/, where a fused multiply-add would round some bytes the other way.
#include "core/ops/image_edit.h"

#include <string.h>

#include "kernels/cpu/kernel.h"

SPECIALISED void take_tally(int kind, RawImage image, Tally *tally) {
    for (int h = 0; h < image.height; h++)
        for (int w = 0; w < image.width; w++)
            tally_add_pixel(tally, kind, image, h, w);
    for (int c = 0; kind == EDIT_EQUALIZE && c < image.channels; c++)
        equalize_levels(tally->levels[c], (unsigned)(image.height * image.width));
}

// Bytes have few values, so each is edited once.
SPECIALISED void look_up_tones(const ImageEdit *edit, const Tally *tally, RawImage from, RawImage to) {
    uint8_t tones[COLOURS][LEVELS];
    for (int c = 0; c < from.channels; c++)
        for (int level = 0; level < LEVELS; level++)
            tones[c][level] = (uint8_t)edited_tone(edit, tally, from, c, (float)level);
    const uint8_t *restrict x = from.values;
    uint8_t *restrict y = to.values;
    for (int h = 0; h < from.height; h++)
        for (int w = 0; w < from.width; w++)
            for (int c = 0; c < from.channels; c++)
                y[image_index(from, h, w, c)] = tones[c][x[image_index(from, h, w, c)]];
}

// The three colours come before any is stored, so that what they share is computed once.
SPECIALISED void edit_pixels(ImageEdit edit, int kind, const Tally *tally, RawImage from, RawImage to) {
    edit.kind = kind;
    for (int h = 0; h < from.height; h++)
        for (int w = 0; w < from.width; w++) {
            for (int c = 0; from.channels != COLOURS && c < from.channels; c++)
                image_set(to, h, w, c, edited_value(&edit, tally, from, h, w, c));
            if (from.channels != COLOURS)
                continue;
            const float red = edited_value(&edit, tally, from, h, w, 0),
                        green = edited_value(&edit, tally, from, h, w, 1),
                        blue = edited_value(&edit, tally, from, h, w, 2);
            image_set(to, h, w, 0, red);
            image_set(to, h, w, 1, green);
            image_set(to, h, w, 2, blue);
        }
}

SPECIALISED void edit_image(const ImageEdit *edit, RawImage from, void *result) {
    Tally tally = {0};
    RawImage to = from;
    to.values = result;
    if (edit_needs_tally(edit->kind))
        take_tally(edit->kind, from, &tally);
    if (from.dtype == DTYPE_U8 && edit_is_of_tones(edit->kind))
        look_up_tones(edit, &tally, from, to);
    else if (edit->kind == EDIT_WARP)
        edit_pixels(*edit, EDIT_WARP, &tally, from, to);
    else if (edit->kind == EDIT_SATURATION)
        edit_pixels(*edit, EDIT_SATURATION, &tally, from, to);
    else if (edit->kind == EDIT_HUE)
        edit_pixels(*edit, EDIT_HUE, &tally, from, to);
    else
        edit_pixels(*edit, edit->kind, &tally, from, to);
}

// With `flatten` the formulas become part of the loops, which for photos then know their layout.
__attribute__((flatten)) static void edit_sample(const void *context, int64_t sample, int thread) {
    (void)thread;
    const Op *op = ((const Work *)context)->call->op;
    const Operands *data = ((const Work *)context)->data;
    const bool planar = ((const EditAttributes *)op->attributes)->planar;
    const ImageEdit *edit = first_edit(op, data) + sample * edit_stages(op);
    const RawImage from = image_of_sample(raw_image(op->out[0], data->in[EDIT_IMAGES], planar), sample);
    void *to = image_of_sample(raw_image(op->out[0], data->out[0], planar), sample).values;
    if (edit->kind == EDIT_NONE)
        memcpy(to, from.values, (size_t)image_count(from) * (size_t)dtype_bytes(from.dtype));
    else if (from.dtype == DTYPE_U8 && from.channels == COLOURS && !planar)
        edit_image(edit, (RawImage){from.values, DTYPE_U8, from.height, from.width, COLOURS}, to);
    else
        edit_image(edit, from, to);
}

static bool run(const CpuCall *call, const Operands *data) {
    enum { COST = 8 }; // of a value, beside one that is only streamed
    const Tensor *y = call->op->out[0];
    parallel_for(threads_for_values(call->threads, COST * tensor_count(y)), y->shape.dims[0], edit_sample,
                 &(Work){call, data});
    return true;
}

const CpuKernel image_edit_kernel = {&image_edit_op, run};
