#include "core/ops/input.h"

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    out[0] = tensor_like(op->in[INPUT_RAW]);
    out[0].dtype = op->output_dtype;
    return true;
}

// Where value `i` of an image batch comes from: an index into the raw values, or -1 for black.
static int64_t image_source(const Op *op, const Operands *data, int64_t i, bool *cut) {
    const InputAttributes *input = op->attributes;
    const int *dims = op->in[INPUT_RAW]->shape.dims;
    int64_t pixel = i / dims[3], c = i % dims[3], sample = pixel / dims[2] / dims[1];
    int h = (int)(pixel / dims[2] % dims[1]), w = (int)(pixel % dims[2]);
    const View *view = input_view(op, data, sample);
    *cut = is_blanked(data->in[INPUT_BLANKS], sample, h, w);
    h = view_source(view, 0, h, dims[1]);
    w = view_source(view, 1, w, dims[2]);
    if (h < 0 || w < 0)
        return -1;
    return input->planar ? ((sample * dims[3] + c) * dims[1] + h) * dims[2] + w
                         : ((sample * dims[1] + h) * dims[2] + w) * dims[3] + c;
}

static void reference(const Op *op, const Operands *data) {
    const Tensor *raw = op->in[INPUT_RAW];
    const double *scaling = data->in[INPUT_SCALING];
    double *y = data->out[0];
    int channels = tensor_width(raw);
    for (int64_t i = 0; i < tensor_count(raw); i++) {
        bool cut = false;
        int64_t source = raw->shape.rank == 4 ? image_source(op, data, i, &cut) : i;
        double value = source < 0               ? 0
                       : raw->dtype == DTYPE_U8 ? ((const uint8_t *)data->in[INPUT_RAW])[source]
                                                : ((const double *)data->in[INPUT_RAW])[source];
        y[i] = cut ? 0 : (value - scaling[i % channels]) * scaling[channels + i % channels];
    }
}

#define BYTES(...) \
    { DIMS(__VA_ARGS__), DTYPE_U8, 0, 256 }

static const View views[] = {
    {.flip = {false, true}},
    {.flip = {true, false}},
    {.shift = {3, -4}, .flip = {true, true}},
    {.shift = {-2, 4}, .flip = {false, true}, .reflect = true},
    {.shift = {4, 1}, .flip = {true, false}, .reflect = true},
    {.reflect = false},
};

static const Blanks blanks[COUNT_OF(views)] = {
    [1] = {.cutout = {{-1, 3}, {2, 6}}},
    [4] = {.cutout = {{4, -2}, {40, 3}}, .erased = {{1, 2}, {5, 4}}},
    [5] = {.erased = {{0, 1}, {3, 5}}},
};

static const OpSample samples[] = {
    {&(InputAttributes){true, {{-1, -1}, {false, true}, true}},
     {BYTES(3, 8, 8, 3), {DIMS(2, 3)}},
     .evaluating = true},
    {&(InputAttributes){0}, {{DIMS(700, 50)}, {DIMS(2, 50)}}},
    {&(InputAttributes){0}, {BYTES(3, 7, 5), {DIMS(2, 5)}}},
    {&(InputAttributes){.planar = true}, {BYTES(5, 28, 28, 1), {DIMS(2, 1)}}},
    {&(InputAttributes){.planar = true}, {{DIMS(4, 13, 11, 2)}, {DIMS(2, 2)}}},
    {&(InputAttributes){.planar = true}, {BYTES(6, 64, 96, 3), {DIMS(2, 3)}, RECORDS(views)}},
    {&(InputAttributes){.planar = true}, {BYTES(3, 8, 8, 3), {DIMS(2, 3)}}, .evaluating = true},
    {&(InputAttributes){0}, {BYTES(6, 9, 12, 3), {DIMS(2, 3)}, RECORDS(views), RECORDS(blanks)}},
    {&(InputAttributes){0}, {{DIMS(6, 6, 5, 20)}, {DIMS(2, 20)}, RECORDS(views), RECORDS(blanks)}},
    {&(InputAttributes){0}, {BYTES(6, 7, 8, 1), {DIMS(2, 1)}, [INPUT_BLANKS] = RECORDS(blanks)}},
};

const OpType input_op = {
    .name = "input",
    .infer = infer,
    .reference = reference,
    OP_SAMPLES(samples),
    .takes_raw = true,
    .records = SLOT(INPUT_VIEWS) | SLOT(INPUT_BLANKS),
};
