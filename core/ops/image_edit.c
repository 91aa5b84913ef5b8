#include "core/ops/image_edit.h"

static void edit_image(const ImageEdit *edit, RawImage from, RawImage to) {
    Tally tally = {0};
    for (int h = 0; h < from.height; h++)
        for (int w = 0; w < from.width; w++)
            tally_add_pixel(&tally, edit->kind, from, h, w);
    for (int c = 0; edit->kind == EDIT_EQUALIZE && c < from.channels; c++)
        equalize_levels(tally.levels[c], (unsigned)(from.height * from.width));
    for (int h = 0; h < from.height; h++)
        for (int w = 0; w < from.width; w++)
            for (int c = 0; c < from.channels; c++)
                image_set(to, h, w, c, edited_value(edit, &tally, from, h, w, c));
}

static void reference(const Op *op, const Operands *data) {
    const bool planar = ((const EditAttributes *)op->attributes)->planar;
    const RawImage from = reference_image(op->out[0], data->in[EDIT_IMAGES], planar),
                   to = reference_image(op->out[0], data->out[0], planar);
    for (int64_t sample = 0; sample < op->out[0]->shape.dims[0]; sample++)
        edit_image(first_edit(op, data) + sample * edit_stages(op), image_of_sample(from, sample),
                   image_of_sample(to, sample));
}

static const ImageEdit of_each_kind[] = {
    {EDIT_NONE},
    {EDIT_BRIGHTNESS, 1.37F},
    {EDIT_CONTRAST, 0.43F},
    {EDIT_CONTRAST, 1.8F},
    {EDIT_SATURATION, 1.61F},
    {EDIT_SHARPNESS, 1.9F},
    {EDIT_HUE, -0.41F},
    {EDIT_HUE, 0.07F},
    {EDIT_POSTERIZE, 3},
    {EDIT_SOLARIZE, 0.6F},
    {EDIT_AUTOCONTRAST},
    {EDIT_EQUALIZE},
    {EDIT_WARP, .warp = {{0.8F, 0.6F, -4.1F}, {-0.6F, 0.8F, 7.3F}}},
};

static const ImageEdit in_two_stages[][2] = {
    {{EDIT_BRIGHTNESS, 2}, {EDIT_WARP, .warp = {{1, 0, 2}, {0.33F, 1, -3}}}},
    {{EDIT_EQUALIZE}, {EDIT_NONE}},
    {{EDIT_NONE}, {EDIT_WARP, .warp = {{0, 1, 0}, {-1, 0, 8}}}},
};

#define OF_EACH_KIND(...) DIMS(COUNT_OF(of_each_kind), __VA_ARGS__)

static const OpSample samples[] = {
    {&(EditAttributes){0}, {{OF_EACH_KIND(37, 41, 3), DTYPE_U8, 20, 210}, RECORDS(of_each_kind)}},
    {&(EditAttributes){.planar = true}, {{OF_EACH_KIND(19, 16, 3), DTYPE_U8, 0, 256}, RECORDS(of_each_kind)}},
    {&(EditAttributes){0}, {{OF_EACH_KIND(2, 9, 1), DTYPE_U8, 90, 99}, RECORDS(of_each_kind)}},
    {&(EditAttributes){.planar = true},
     {{OF_EACH_KIND(17, 18, 3), .low = 0.1, .high = 0.9}, RECORDS(of_each_kind)}},
    {&(EditAttributes){0}, {{OF_EACH_KIND(21, 15, 1), .high = 1}, RECORDS(of_each_kind)}},
    {&(EditAttributes){.stage = 1}, {{DIMS(3, 9, 11, 5)}, RECORDS(in_two_stages)}},
};

const OpType image_edit_op = {
    .name = "image_edit",
    .infer = infer_same_shape,
    .reference = reference,
    OP_SAMPLES(samples),
    .takes_raw = true,
    .records = SLOT(EDIT_LISTS),
};
