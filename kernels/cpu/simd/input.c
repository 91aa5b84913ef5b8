#include "core/ops/input.h"

#include <string.h>

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/vec.h"

SPECIALISED float raw_value(const void *raw, int64_t index, bool bytes) {
    return bytes ? (float)((const uint8_t *)raw)[index] : ((const float *)raw)[index];
}

// Values that keep their order. The compiler vectorises both loops.
SPECIALISED void scale_rows(const void *restrict raw, const float *restrict scaling, int64_t width,
                            Range rows, float *restrict y, bool bytes) {
    if (width == 1) {
        for (int64_t i = rows.begin; i < rows.end; i++)
            y[i] = (raw_value(raw, i, bytes) - scaling[0]) * scaling[1];
        return;
    }
    for (int64_t row = rows.begin; row < rows.end; row++)
        for (int64_t c = 0; c < width; c++)
            y[row * width + c] = (raw_value(raw, row * width + c, bytes) - scaling[c]) * scaling[width + c];
}

// The patch may reach past the image.
static void blank(const Patch *patch, const int *dims, float *image) {
    const int64_t left = max64(patch->begin[1], 0), right = min64(patch->end[1], dims[2]);
    for (int64_t h = max64(patch->begin[0], 0); left < right && h < min64(patch->end[0], dims[1]); h++)
        memset(image + (h * dims[2] + left) * dims[3], 0, (size_t)((right - left) * dims[3]) * sizeof *image);
}

SPECIALISED void view_image(const Op *op, const Operands *data, int64_t sample, bool bytes) {
    const InputAttributes *input = op->attributes;
    const int *dims = op->in[INPUT_RAW]->shape.dims, height = dims[1], width = dims[2];
    const int64_t channels = dims[3], start = sample * height * width * channels;
    const int64_t pixel_step = input->planar ? 1 : channels,
                  channel_step = input->planar ? height * width : 1;
    const View view = *input_view(op, data, sample);
    const float *scaling = data->in[INPUT_SCALING];
    const void *raw = data->in[INPUT_RAW];
    float *y = (float *)data->out[0] + start;
    for (int h = 0; h < height; h++)
        for (int w = 0, from_h = view_source(&view, 0, h, height); w < width; w++, y += channels) {
            int from_w = view_source(&view, 1, w, width);
            bool black = from_h < 0 || from_w < 0;
            int64_t source = start + ((int64_t)from_h * width + from_w) * pixel_step;
            for (int64_t c = 0; c < channels; c++) {
                float value = black ? 0 : raw_value(raw, source + c * channel_step, bytes);
                y[c] = (value - scaling[c]) * scaling[channels + c];
            }
        }
    const Blanks *blanks = data->in[INPUT_BLANKS];
    if (blanks) {
        blank(&blanks[sample].cutout, dims, (float *)data->out[0] + start);
        blank(&blanks[sample].erased, dims, (float *)data->out[0] + start);
    }
}

static Chunks chunks_for(const Tensor *raw) {
    return chunks_of(raw->shape.dims[0], tensor_count(raw) / raw->shape.dims[0]);
}

SPECIALISED void convert_samples(const Op *op, const Operands *data, Range samples, bool bytes) {
    const Tensor *raw = op->in[INPUT_RAW];
    if (!input_keeps_order(op)) {
        for (int64_t sample = samples.begin; sample < samples.end; sample++)
            view_image(op, data, sample, bytes);
        return;
    }
    int64_t rows = tensor_rows(raw) / raw->shape.dims[0];
    scale_rows(data->in[INPUT_RAW], data->in[INPUT_SCALING], tensor_width(raw),
               (Range){samples.begin * rows, samples.end * rows}, data->out[0], bytes);
}

static void convert_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const Work *work = context;
    const Tensor *raw = work->call->op->in[INPUT_RAW];
    if (raw->dtype == DTYPE_U8)
        convert_samples(work->call->op, work->data, chunk_range(chunks_for(raw), index), true);
    else
        convert_samples(work->call->op, work->data, chunk_range(chunks_for(raw), index), false);
}

static bool run(const CpuCall *call, const Operands *data) {
    const Tensor *raw = call->op->in[INPUT_RAW];
    parallel_for(threads_for_values(call->threads, tensor_count(raw)), chunks_for(raw).tasks, convert_chunk,
                 &(Work){call, data});
    return true;
}

const CpuKernel input_kernel = {&input_op, run};
