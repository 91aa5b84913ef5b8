#include "core/ops/upsample.h"

#include <limits.h>
#include <math.h>

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    const UpsampleAttributes *upsample = op->attributes;
    out[0] = tensor_like(op->in[0]);
    for (int axis = 0; axis < 2; axis++) {
        int64_t size = (int64_t)op->in[0]->shape.dims[1 + axis] * upsample->scale[axis];
        if (size > INT_MAX)
            return refuse("the enlarged image is past the limit of 2^31 elements");
        out[0].shape.dims[1 + axis] = (int)size;
    }
    return true;
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return (Op){.type = &upsample_backward_op, .attributes = forward->attributes, .in = {output_gradient}};
}

// The pixel of the small image before (`side` 0) or after `position` of the large one. Returns its share.
static double neighbour(const UpsampleAttributes *upsample, int axis, int size, int64_t position, int side,
                        int64_t *pixel) {
    double centre = ((double)position + 0.5) / upsample->scale[axis];
    double place = upsample->mode == UPSAMPLE_BILINEAR ? fmax(centre - 0.5, 0) : floor(centre);
    *pixel = min64((int64_t)place + side, size - 1);
    return side ? place - floor(place) : 1 - (place - floor(place));
}

static void reference(const Op *op, const Operands *data) {
    bool backward = op->type == &upsample_backward_op;
    const Tensor *large = backward ? op->in[0] : op->out[0];
    const int *from = (backward ? op->out[0] : op->in[0])->shape.dims, *to = large->shape.dims;
    const double *in = data->in[0];
    double *out = data->out[0];
    for (int64_t row = 0; row < tensor_rows(large); row++)
        for (int corner = 0; corner < 4; corner++) {
            int64_t h = 0, w = 0;
            double share = neighbour(op->attributes, 0, from[1], row / to[2] % to[1], corner / 2, &h) *
                           neighbour(op->attributes, 1, from[2], row % to[2], corner % 2, &w);
            int64_t x_at = ((row / to[2] / to[1] * from[1] + h) * from[2] + w) * to[3], y_at = row * to[3];
            for (int c = 0; c < to[3]; c++)
                out[(backward ? x_at : y_at) + c] += share * in[(backward ? y_at : x_at) + c];
        }
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const UpsampleAttributes *upsample = op->attributes;
    bool bilinear = upsample->mode == UPSAMPLE_BILINEAR;
    const char *x = onnx_input(onnx, op->in[0]);
    const char *scales = onnx_floats(onnx, (Shape)DIMS(4),
                                     (float[]){1, 1, (float)upsample->scale[0], (float)upsample->scale[1]});
    // Nearest takes the pixel whose centre is closest, so that no rounding can tip it to a neighbour.
    return onnx_usual(op->out[0], ONNX_NODE(onnx, "Resize", {x, "", scales},
                                            {ONNX_TEXT("mode", bilinear ? "linear" : "nearest"),
                                             ONNX_TEXT("coordinate_transformation_mode", "half_pixel")}));
}

static const OpSample samples[] = {
    {&(UpsampleAttributes){{2, 2}, UPSAMPLE_NEAREST}, {{DIMS(6, 13, 14, 32)}}},
    {&(UpsampleAttributes){{3, 1}, UPSAMPLE_NEAREST}, {{DIMS(2, 4, 5, 19)}}},
    {&(UpsampleAttributes){{2, 2}, UPSAMPLE_BILINEAR}, {{DIMS(5, 12, 15, 40)}}},
    {&(UpsampleAttributes){{3, 4}, UPSAMPLE_BILINEAR}, {{DIMS(2, 5, 3, 21)}}},
    {&(UpsampleAttributes){{1, 7}, UPSAMPLE_BILINEAR}, {{DIMS(3, 2, 1, 3)}}},
};

const OpType upsample_op = {
    .name = "upsample",
    .infer = infer,
    .gradient = gradient,
    .reference = reference,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .has_epilogue = true,
};

const OpType upsample_backward_op = {
    .name = "upsample_backward", .reference = reference, .has_epilogue = true};
