#include "core/ops/embedding.h"

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    const Tensor *tokens = op->in[EMBEDDING_TOKENS], *weight = op->in[EMBEDDING_WEIGHT];
    Shape places = tokens ? tokens->shape : (Shape)DIMS(1, (int)tensor_rows(weight));
    out[0] = (Tensor){DIMS(places.dims[0], places.dims[1], tensor_width(weight)), op->output_dtype};
    return true;
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return (Op){.type = &embedding_backward_op,
                .attributes = forward->attributes,
                .in = {output_gradient, forward->in[EMBEDDING_TOKENS]}};
}

static void forward(const Op *op, const Operands *data) {
    const WeightMask mask = weight_mask(*(const WeightDropout *)op->attributes, op->training, data->step);
    const int32_t *tokens = data->in[EMBEDDING_TOKENS];
    const double *weight = data->in[EMBEDDING_WEIGHT];
    double *y = data->out[0];
    int64_t size = tensor_width(op->out[0]);
    for (int64_t row = 0; row < tensor_rows(op->out[0]); row++)
        for (int64_t i = 0; token_at(tokens, row) >= 0 && i < size; i++)
            y[row * size + i] =
                weight[token_at(tokens, row) * size + i] * mask_factor(mask, token_at(tokens, row));
}

static void backward(const Op *op, const Operands *data) {
    const WeightMask mask = weight_mask(*(const WeightDropout *)op->attributes, true, data->step);
    const int32_t *tokens = data->in[EMBEDDING_BACKWARD_TOKENS];
    const double *dy = data->in[EMBEDDING_BACKWARD_DY];
    double *dweight = data->out[EMBEDDING_WEIGHT];
    int64_t size = tensor_width(op->in[EMBEDDING_BACKWARD_DY]);
    for (int64_t row = 0; row < tensor_rows(op->in[EMBEDDING_BACKWARD_DY]); row++)
        for (int64_t i = 0; token_at(tokens, row) >= 0 && i < size; i++)
            dweight[token_at(tokens, row) * size + i] +=
                dy[row * size + i] * mask_factor(mask, token_at(tokens, row));
}

static Interval domain(const Op *op, int slot) {
    const Tensor *weight = op->type == &embedding_op ? op->in[EMBEDDING_WEIGHT] : op->out[EMBEDDING_WEIGHT];
    return op->in[slot]->dtype == DTYPE_I32 ? (Interval){0, (double)tensor_rows(weight)} : (Interval){0};
}

// Padding picks the last word, which does no harm: no later node lets a padded step reach another.
static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    return onnx_usual(op->out[0], ONNX_NODE(onnx, "Gather",
                                            {onnx_input(onnx, op->in[EMBEDDING_WEIGHT]),
                                             onnx_input(onnx, op->in[EMBEDDING_TOKENS])}));
}

// Values are cut towards zero, so those from -2 give -1.
#define EMBEDDING(rate, samples, time, words, size)    \
    &(WeightDropout){rate, 1}, {                       \
        {DIMS(samples, time), DTYPE_I32, -2, words}, { \
            DIMS(words, size)                          \
        }                                              \
    }

static const OpSample samples[] = {
    {EMBEDDING(0, 3, 7, 5, 3)},
    {EMBEDDING(0.3F, 9, 40, 65, 400)},
    {EMBEDDING(0.5F, 4, 11, 3000, 50)},
    {&(WeightDropout){0.3F, 2}, {[EMBEDDING_WEIGHT] = {DIMS(21, 19)}}},
    {EMBEDDING(0.5F, 2, 5, 9, 16), .evaluating = true},
};

const OpType embedding_op = {
    .name = "embedding",
    .infer = infer,
    .gradient = gradient,
    .reference = forward,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .domain = domain,
    .is_stepwise = true,
};

const OpType embedding_backward_op = {
    .name = "embedding_backward",
    .reference = backward,
    .domain = domain,
};
