// The taps of every row and column are found first, because that takes doubles. cuda.mk builds this file
// without fused multiply-adds, so that its bytes are those of the CPU.
#include "kernels/cuda/launch.cuh"

// `taps` is [N, H + W].
KERNEL find_taps(const void *parts, RawImage y, unsigned count, CropTaps *taps) {
    const unsigned at = thread_number();
    if (at >= count)
        return;
    const int line = int(at % (y.height + y.width));
    const Crop crop = crop_of_sample(parts, at / (y.height + y.width), y);
    if (line < y.height)
        crop_find_taps(&crop.axes[0], y.height, line, taps + at);
    else
        crop_find_taps(&crop.axes[1], y.width, line - y.height, taps + at);
}

KERNEL crop_pixels(RawImage windows, int64_t room, const void *parts, const CropTaps *taps, unsigned pixels,
                   RawImage y) {
    const unsigned at = thread_number();
    if (at >= pixels)
        return;
    const unsigned sample = at / y.width / y.height;
    const int h = int(at / y.width % y.height), w = int(at % y.width);
    const CropTaps *own = taps + sample * (y.height + y.width);
    RawImage window = image_after(windows, sample * room);
    window.width = int(crop_of_sample(parts, sample, y).stride);
    for (int c = 0; c < y.channels; c++)
        image_set(image_of_sample(y, sample), h, w, c, cropped_value(window, own + h, own + y.height + w, c));
}

static int64_t lines_of(const Tensor *y) {
    return int64_t(y->shape.dims[0]) * (y->shape.dims[1] + y->shape.dims[2]);
}

static bool run(const CudaCall *call, const Operands *data) {
    const Tensor *y = call->op->out[0];
    const bool planar = attributes_of<CropAttributes>(call).planar;
    const RawImage results = raw_image(y, data->out[0], planar);
    const void *parts = data->in[CROP_PARTS];
    auto *taps = static_cast<CropTaps *>(data->workspace);
    return launch_each(call, find_taps, lines_of(y), parts, results, unsigned(lines_of(y)), taps) &&
           launch_each(call, crop_pixels, tensor_rows(y), raw_image(y, data->in[CROP_WINDOWS], planar),
                       int64_t(tensor_width(call->op->in[CROP_WINDOWS])), parts, taps,
                       unsigned(tensor_rows(y)), results);
}

static bool prepare(CudaCall *call) {
    workspace_reserve(call, lines_of(call->op->out[0]) * int64_t(sizeof(CropTaps)));
    return true;
}

const CudaKernel crop_kernel = {"crop", run, prepare};
