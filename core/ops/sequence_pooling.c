#include "core/ops/sequence_pooling.h"

#include <math.h>

static SequencePooling kind_of(const Op *op) {
    return *(const SequencePooling *)op->attributes;
}

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    const Tensor *x = op->in[SEQUENCE_X];
    out[SEQUENCE_Y] = (Tensor){DIMS(x->shape.dims[0], tensor_width(x)), x->dtype};
    if (op->training && kind_of(op) == SEQUENCE_MAX)
        out[SEQUENCE_WINNERS] = (Tensor){out[SEQUENCE_Y].shape, DTYPE_I32};
    return true;
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return (Op){.type = &sequence_pooling_backward_op,
                .attributes = forward->attributes,
                .in = {output_gradient, forward->in[SEQUENCE_LENGTHS], forward->out[SEQUENCE_WINNERS]}};
}

static void forward(const Op *op, const Operands *data) {
    const double *x = data->in[SEQUENCE_X];
    double *y = data->out[SEQUENCE_Y];
    int32_t *winners = data->out[SEQUENCE_WINNERS];
    int64_t time = op->in[SEQUENCE_X]->shape.dims[1], width = tensor_width(op->in[SEQUENCE_X]);
    for (int64_t i = 0; i < tensor_count(op->out[SEQUENCE_Y]); i++) {
        Range steps = pooled_steps(kind_of(op), data->in[SEQUENCE_LENGTHS], i / width, time);
        for (int64_t t = steps.begin; t < steps.end; t++) {
            double value = x[(i / width * time + t) * width + i % width];
            if (kind_of(op) != SEQUENCE_MAX) {
                y[i] += value / (double)(steps.end - steps.begin);
            } else if (t == steps.begin || value > y[i] || isnan(value)) {
                y[i] = value;
                if (winners)
                    winners[i] = (int32_t)t;
            }
        }
    }
}

static void backward(const Op *op, const Operands *data) {
    const double *dy = data->in[SEQUENCE_BACKWARD_DY];
    const int32_t *winners = data->in[SEQUENCE_BACKWARD_WINNERS];
    double *dx = data->out[SEQUENCE_X];
    int64_t time = op->out[SEQUENCE_X]->shape.dims[1], width = tensor_width(op->out[SEQUENCE_X]);
    for (int64_t i = 0; i < tensor_count(op->in[SEQUENCE_BACKWARD_DY]); i++) {
        Range steps = pooled_steps(kind_of(op), data->in[SEQUENCE_BACKWARD_LENGTHS], i / width, time);
        for (int64_t t = steps.begin; t < steps.end; t++)
            dx[(i / width * time + t) * width + i % width] =
                winners ? dy[i] * (winners[i] == t) : dy[i] / (double)(steps.end - steps.begin);
    }
}

static const char *whole_to_onnx(Onnx *onnx, SequencePooling kind, const char *x) {
    if (kind == SEQUENCE_MAX || kind == SEQUENCE_AVERAGE)
        return ONNX_NODE(onnx, kind == SEQUENCE_MAX ? "ReduceMax" : "ReduceMean", {x},
                         {ONNX_INTS("axes", 1), ONNX_INT("keepdims", 0)});
    return ONNX_NODE(onnx, "Gather", {x, onnx_integer(onnx, kind == SEQUENCE_LAST ? -1 : 0)},
                     {ONNX_INT("axis", 1)});
}

static const char *padded_to_onnx(Onnx *onnx, SequencePooling kind, const char *x) {
    if (kind == SEQUENCE_FIRST)
        return whole_to_onnx(onnx, kind, x);
    const char *lengths = // [N, 1]
        kind == SEQUENCE_MAX ? NULL : ONNX_NODE(onnx, "Unsqueeze", {onnx_lengths(onnx), ONNX_LIST(onnx, 1)});
    if (kind == SEQUENCE_LAST)
        return ONNX_NODE(onnx, "GatherND", {x, ONNX_NODE(onnx, "Sub", {lengths, onnx_integer(onnx, 1)})},
                         {ONNX_INT("batch_dims", 1)});
    const char *present = ONNX_NODE(onnx, "Unsqueeze", {onnx_present(onnx), ONNX_LIST(onnx, 2)});
    const char *filler = onnx_number(onnx, kind == SEQUENCE_MAX ? -INFINITY : 0);
    x = ONNX_NODE(onnx, "Where", {present, x, filler});
    if (kind == SEQUENCE_MAX)
        return whole_to_onnx(onnx, kind, x);
    const char *sums = ONNX_NODE(onnx, "ReduceSum", {x, ONNX_LIST(onnx, 1)}, {ONNX_INT("keepdims", 0)});
    return ONNX_NODE(onnx, "Div", {sums, onnx_cast(onnx, lengths, DTYPE_F32)});
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const char *x = onnx_input(onnx, op->in[SEQUENCE_X]);
    return onnx_usual(op->out[SEQUENCE_Y],
                      (op->in[SEQUENCE_LENGTHS] ? padded_to_onnx : whole_to_onnx)(onnx, kind_of(op), x));
}

static Interval domain(const Op *op, int slot) {
    return slot == SEQUENCE_LENGTHS
               ? lengths_domain(op->type == &sequence_pooling_op ? op->in[0] : op->out[0])
               : (Interval){0};
}

#define WHOLE(kind, samples, time, width) \
    &(SequencePooling){kind}, {           \
        { DIMS(samples, time, width) }    \
    }
#define PADDED(kind, samples, time, width)          \
    &(SequencePooling){kind}, {                     \
        {DIMS(samples, time, width)}, {             \
            DIMS(samples), DTYPE_I32, 1, (time) + 1 \
        }                                           \
    }

static const OpSample samples[] = {
    {WHOLE(SEQUENCE_MAX, 3, 7, 5)},        {WHOLE(SEQUENCE_AVERAGE, 2, 9, 16)},
    {WHOLE(SEQUENCE_LAST, 3, 4, 21)},      {PADDED(SEQUENCE_MAX, 20, 50, 140)},
    {PADDED(SEQUENCE_AVERAGE, 6, 11, 37)}, {PADDED(SEQUENCE_FIRST, 5, 3, 8)},
    {PADDED(SEQUENCE_LAST, 7, 6, 40)},     {PADDED(SEQUENCE_MAX, 4, 5, 19), .evaluating = true},
};

const OpType sequence_pooling_op = {
    .name = "sequence_pooling",
    .infer = infer,
    .gradient = gradient,
    .reference = forward,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .domain = domain,
};

const OpType sequence_pooling_backward_op = {
    .name = "sequence_pooling_backward",
    .reference = backward,
    .domain = domain,
};
