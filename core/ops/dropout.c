#include "core/ops/dropout.h"

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return (Op){.type = &dropout_op, .attributes = forward->attributes, .in = {output_gradient}};
}

static void reference(const Op *op, const Operands *data) {
    const DropoutAttributes *dropout = op->attributes;
    const double *x = data->in[0];
    double *y = data->out[0];
    int64_t count = tensor_count(op->in[0]), sample_size = count / op->in[0]->shape.dims[0];
    int64_t mask_size = dropout->unit == DROP_SAMPLES    ? 1
                        : dropout->unit == DROP_CHANNELS ? tensor_width(op->in[0])
                                                         : sample_size;
    for (int64_t i = 0; i < count; i++) {
        uint64_t key = dropout_key(dropout, data->step, i / sample_size);
        uint32_t bits = (uint32_t)(i % mask_size);
        RANDOM_SCRAMBLE(bits, key);
        y[i] = bits >> 8 < dropout_threshold(dropout) ? 0 : x[i] / (1.0 - dropout->rate);
    }
}

static const OpSample samples[] = {
    {&(DropoutAttributes){0.5F, 1}, {{DIMS(5, 33)}}},
    {&(DropoutAttributes){0.25F, 2}, {{DIMS(12, 15, 15, 64)}}},
    {&(DropoutAttributes){0.3F, 3, DROP_CHANNELS}, {{DIMS(4, 7, 21)}}},
    {&(DropoutAttributes){0.4F, 4, DROP_SAMPLES}, {{DIMS(13, 5, 24)}}},
    {&(DropoutAttributes){0.5F, 5, DROP_SAMPLES}, {{DIMS(11, 19)}}},
};

const OpType dropout_op = {
    .name = "dropout",
    .infer = infer_same_shape,
    .gradient = gradient,
    .reference = reference,
    OP_SAMPLES(samples),
    .has_epilogue = true,
    .in_place = true,
    .training_only = true,
    .is_stepwise = true,
};
