// This is not in simd/, where a fused multiply-add would round some bytes the other way.
#include "core/ops/crop.h"

#include "kernels/cpu/kernel.h"

// Each plane of a planar image is stretched as an image of its own.
static Shape plane_shape(const CropAttributes *own) {
    Shape shape = own->shape;
    shape.dims[3] = own->planar ? 1 : shape.dims[3];
    return shape;
}

static int64_t scratch_floats(const CropAttributes *own) {
    const double shrink = MOST_CROP_TAPS / 2.0;
    return round_up(
        resample_scratch_floats((double[]){shrink * own->shape.dims[1], shrink * own->shape.dims[2]},
                                plane_shape(own)),
        LINE_FLOATS);
}

static void crop_sample(const void *context, int64_t sample, int thread) {
    const Op *op = ((const Work *)context)->call->op;
    const Operands *data = ((const Work *)context)->data;
    const CropAttributes *own = op->attributes;
    const Shape plane = plane_shape(own);
    const RawImage to = image_of_sample(raw_image(op->out[0], data->out[0], own->planar), sample),
                   window = image_after(raw_image(op->out[0], data->in[CROP_WINDOWS], own->planar),
                                        sample * tensor_width(op->in[CROP_WINDOWS]));
    const Crop crop = crop_of_sample(data->in[CROP_PARTS], sample, to);
    for (int64_t at = 0; at < image_count(to); at += shape_count(plane))
        resample(&crop, image_after(window, at).values, plane, to.dtype, image_after(to, at).values,
                 (float *)data->workspace + thread * scratch_floats(own));
}

static bool run(const CpuCall *call, const Operands *data) {
    parallel_for(call->threads, call->op->out[0]->shape.dims[0], crop_sample, &(Work){call, data});
    return true;
}

static bool prepare(CpuCall *call) {
    enum { COST = 8 }; // of a value, beside one that is only streamed
    call->threads = threads_for_values(call->threads, COST * tensor_count(call->op->out[0]));
    workspace_reserve(call, call->threads * scratch_floats(call->op->attributes));
    return true;
}

const CpuKernel crop_kernel = {&crop_op, run, prepare};
