// Blocks tally parts of the images whose edits need it, one block adds up each image's parts, and then a
// thread edits a pixel. cuda.mk builds this file without fused multiply-adds, so that its bytes are those of
// the CPU.
#include "kernels/cuda/launch.cuh"

constexpr int64_t MOST_PARTS = 32, PIXELS_FOR_A_THREAD = 4;
static_assert(LEVELS == BLOCK, "a thread looks after a level");

struct EditBatch {
    RawImage images;
    const ImageEdit *edits;
    unsigned stages, pixels, parts; // of each sample
    Tally *tallies;                 // [N, parts]; a sample's first becomes the whole

    DEVICE const ImageEdit *edit(unsigned sample) const {
        return edits + sample * stages;
    }
};

KERNEL tally_parts(EditBatch batch) {
    __shared__ Tally tally;
    const unsigned sample = blockIdx.x / batch.parts, level = threadIdx.x;
    const int kind = batch.edit(sample)->kind;
    if (!edit_needs_tally(kind))
        return;
    const RawImage image = image_of_sample(batch.images, sample);
    for (int c = 0; c < COLOURS; c++)
        tally.levels[c][level] = 0;
    if (level < COLOURS)
        tally.darkness[level] = tally.light[level] = 0;
    if (level == 0)
        tally.grey = 0;
    __syncthreads();
    const unsigned first = blockIdx.x % batch.parts * BLOCK + threadIdx.x, step = batch.parts * BLOCK;
    unsigned long long grey = 0;
    for (unsigned at = first; kind == EDIT_CONTRAST && at < batch.pixels; at += step)
        grey += tally_units(image, grey_at(image, int(at / image.width), int(at % image.width)));
    atomicAdd(&tally.grey, grey);
    for (int c = 0; kind != EDIT_CONTRAST && c < image.channels; c++) {
        unsigned darkness = 0, light = 0;
        for (unsigned at = first; at < batch.pixels; at += step) {
            const float value = image_get(image, int(at / image.width), int(at % image.width), c);
            light = max(light, tally_units(image, value));
            darkness = max(darkness, tally_units(image, image_white(image)) - tally_units(image, value));
            if (kind == EDIT_EQUALIZE)
                atomicAdd(&tally.levels[c][level_of(image, value)], 1U);
        }
        atomicMax(&tally.darkness[c], darkness);
        atomicMax(&tally.light[c], light);
    }
    __syncthreads();
    Tally *part = batch.tallies + blockIdx.x;
    for (int c = 0; c < COLOURS; c++)
        part->levels[c][level] = tally.levels[c][level];
    if (level < COLOURS) {
        part->darkness[level] = tally.darkness[level];
        part->light[level] = tally.light[level];
    }
    if (level == 0)
        part->grey = tally.grey;
}

KERNEL join_tallies(EditBatch batch) {
    const unsigned level = threadIdx.x;
    const int kind = batch.edit(blockIdx.x)->kind;
    if (!edit_needs_tally(kind))
        return;
    Tally *whole = batch.tallies + blockIdx.x * batch.parts;
    for (const Tally *part = whole + 1; part < whole + batch.parts; part++) {
        for (int c = 0; kind == EDIT_EQUALIZE && c < COLOURS; c++)
            whole->levels[c][level] += part->levels[c][level];
        if (level < COLOURS) {
            whole->darkness[level] = max(whole->darkness[level], part->darkness[level]);
            whole->light[level] = max(whole->light[level], part->light[level]);
        }
        if (level == 0)
            whole->grey += part->grey;
    }
    __syncthreads();
    if (kind == EDIT_EQUALIZE && level < unsigned(batch.images.channels))
        equalize_levels(whole->levels[level], batch.pixels);
}

KERNEL edit_pixels(EditBatch batch, unsigned count, RawImage y) {
    const unsigned at = thread_number(), sample = at / batch.pixels;
    if (at >= count)
        return;
    const int h = int(at % batch.pixels / y.width), w = int(at % y.width);
    const RawImage from = image_of_sample(batch.images, sample), to = image_of_sample(y, sample);
    for (int c = 0; c < y.channels; c++)
        image_set(to, h, w, c,
                  edited_value(batch.edit(sample), batch.tallies + sample * batch.parts, from, h, w, c));
}

static int64_t parts_of(const Tensor *y) {
    return min64(divide_up(tensor_rows(y) / y->shape.dims[0], BLOCK * PIXELS_FOR_A_THREAD), MOST_PARTS);
}

static bool run(const CudaCall *call, const Operands *data) {
    const Tensor *y = call->op->out[0];
    const bool planar = attributes_of<EditAttributes>(call).planar;
    const unsigned samples = unsigned(y->shape.dims[0]), count = unsigned(tensor_rows(y));
    const EditBatch batch = {raw_image(y, data->in[EDIT_IMAGES], planar),
                             first_edit(call->op, data),
                             unsigned(edit_stages(call->op)),
                             count / samples,
                             unsigned(parts_of(y)),
                             static_cast<Tally *>(data->workspace)};
    return launch(call, tally_parts, dim3(samples * batch.parts), dim3(BLOCK), batch) &&
           launch(call, join_tallies, dim3(samples), dim3(BLOCK), batch) &&
           launch_each(call, edit_pixels, count, batch, count, raw_image(y, data->out[0], planar));
}

static bool prepare(CudaCall *call) {
    const Tensor *y = call->op->out[0];
    workspace_reserve(call, y->shape.dims[0] * parts_of(y) * int64_t(sizeof(Tally)));
    return true;
}

const CudaKernel image_edit_kernel = {"image_edit", run, prepare};
