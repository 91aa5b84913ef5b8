#include "core/ops/sinusoids.h"

static bool is_causal(const Op *op) {
    return ((const SinusoidsAttributes *)op->attributes)->causal;
}

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    const Tensor *x = op->in[0];
    const int keys = x->shape.dims[1], sides = is_causal(op) ? 1 : 2;
    if (!shape_check_size((Shape)DIMS(sides, keys)))
        return false;
    out[0] = (Tensor){DIMS(sides * (keys - 1) + 1, tensor_width(x)), x->dtype};
    return true;
}

static void forward(const Op *op, const Operands *data) {
    const int width = tensor_width(op->out[0]);
    double *y = data->out[0];
    for (int row = 0; row < tensor_rows(op->out[0]); row++)
        for (int feature = 0; feature < width; feature++) {
            const double angle = (sinusoids_longest(op) - row) * sinusoids_frequency(feature, width);
            *y++ = feature < sinusoids_sines(width) ? sin(angle) : cos(angle);
        }
}

// `wave` of the distances[rows, 1] at the first `count` frequencies.
static const char *wave_to_onnx(Onnx *onnx, const char *wave, const char *distances, int count, int width) {
    float *frequencies = POOL_NEW(onnx->pool, float, count);
    if (!frequencies) {
        onnx->graph->broken = true;
        return distances;
    }
    for (int i = 0; i < count; i++)
        frequencies[i] = (float)sinusoids_frequency(i, width);
    const char *row = onnx_floats(onnx, (Shape)DIMS(count), frequencies);
    return ONNX_NODE(onnx, wave, {ONNX_NODE(onnx, "Mul", {distances, row})});
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const int width = tensor_width(op->out[0]), sines = sinusoids_sines(width);
    const char *sizes = ONNX_NODE(onnx, "Shape", {onnx_input(onnx, op->in[0])});
    const char *keys = ONNX_NODE(onnx, "Gather", {sizes, onnx_integer(onnx, 1)});
    const char *down = onnx_integer(onnx, -1), *longest = ONNX_NODE(onnx, "Add", {keys, down});
    const char *end = is_causal(op) ? down : ONNX_NODE(onnx, "Neg", {keys});
    const char *range = onnx_cast(onnx, ONNX_NODE(onnx, "Range", {longest, end, down}), DTYPE_F32);
    const char *distances = ONNX_NODE(onnx, "Unsqueeze", {range, ONNX_LIST(onnx, 1)});
    const char *y = wave_to_onnx(onnx, "Sin", distances, sines, width);
    if (width > sines)
        y = ONNX_NODE(onnx, "Concat", {y, wave_to_onnx(onnx, "Cos", distances, width - sines, width)},
                      {ONNX_INT("axis", 1)});
    return onnx_rows(op->out[0], y);
}

static const OpSample samples[] = {
    {&(SinusoidsAttributes){true}, {{DIMS(2, 3, 1)}}},
    {&(SinusoidsAttributes){false}, {{DIMS(3, 20, 33)}}},
    {&(SinusoidsAttributes){true}, {{DIMS(1, 2000, 8)}}},
};

const OpType sinusoids_op = {
    .name = "sinusoids",
    .infer = infer,
    .reference = forward,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .is_constant = true,
};
