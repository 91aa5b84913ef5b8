#include "core/ops/rotary.h"

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    const RotaryAttributes *rotary = op->attributes;
    out[0] = tensor_like(op->in[0]);
    out[0].shape.dims[2] = 3 * rotary->heads * rotary->head_size;
    return true;
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return (Op){.type = &rotary_backward_op, .attributes = forward->attributes, .in = {output_gradient}};
}

// A feature of y is `cosine` times the same one of x, and `sine` times its partner.
static void reference(const Op *op, const Operands *data) {
    const RotaryAttributes *rotary = op->attributes;
    const bool is_forward = op->type == &rotary_op;
    const int64_t size = rotary->head_size, half = size / 2, x_heads = rotary->heads + 2 * rotary->key_heads;
    const double *from = data->in[0];
    double *to = data->out[0];
    for (int64_t at = 0; at < tensor_rows(op->in[0]) * x_heads * size; at++) {
        const int64_t row = at / size / x_heads, head = at / size % x_heads, i = at % size;
        const bool turns = rotary->base > 0 && head < rotary->heads + rotary->key_heads;
        const int position = (int)(row % op->in[0]->shape.dims[1]) + data->step->position;
        const double angle = turns ? rotary_angle(rotary, position, (int)(i % half)) : 0, cosine = cos(angle),
                     sine = i < half ? -sin(angle) : sin(angle);
        const int64_t partner = !turns ? at : i < half ? at + half : at - half;
        const Range copies = rotary_copies(rotary, (int)head);
        for (int64_t copy = copies.begin; copy < copies.end; copy++) {
            const int64_t in_y = (row * 3 * rotary->heads + copy) * size + i;
            if (is_forward) {
                to[in_y] = cosine * from[at] + sine * from[partner];
            } else {
                to[at] += cosine * from[in_y];
                to[partner] += sine * from[in_y];
            }
        }
    }
}

// [time, 1, head_size] of the cosines, or of the sines with their signs, for as many steps as the input has.
static const char *turns_to_onnx(const Op *op, Onnx *onnx, const char *time, bool sines) {
    const RotaryAttributes *rotary = op->attributes;
    const int longest = op->in[0]->shape.dims[1], size = rotary->head_size;
    const int64_t count = (int64_t)longest * size;
    float *values = POOL_NEW(onnx->pool, float, count);
    for (int at = 0; values && at < count; at++) {
        const double angle = rotary_angle(rotary, at / size, at % (size / 2));
        values[at] = (float)(!sines ? cos(angle) : at % size < size / 2 ? -sin(angle) : sin(angle));
    }
    onnx->graph->broken |= !values;
    const char *zero = ONNX_LIST(onnx, 0);
    return values ? ONNX_NODE(onnx, "Slice",
                              {onnx_floats(onnx, (Shape)DIMS(longest, 1, size), values), zero, time, zero})
                  : zero;
}

// `heads` is [N, time, 3 * heads, head_size].
static const char *turn_to_onnx(const Op *op, Onnx *onnx, const char *heads) {
    const RotaryAttributes *rotary = op->attributes;
    const int64_t turned = (int64_t)2 * rotary->heads, half = rotary->head_size / 2;
    const char *sizes = ONNX_NODE(onnx, "Shape", {heads}),
               *time = ONNX_NODE(onnx, "Gather", {sizes, ONNX_LIST(onnx, 1)});
    const char *x = onnx_slice(onnx, heads, 2, 0, turned),
               *values = onnx_slice(onnx, heads, 2, turned, INT32_MAX);
    const char *low = onnx_slice(onnx, x, 3, 0, half), *high = onnx_slice(onnx, x, 3, half, INT32_MAX);
    const char *partners = ONNX_NODE(onnx, "Concat", {high, low}, {ONNX_INT("axis", 3)});
    const char *own = ONNX_NODE(onnx, "Mul", {x, turns_to_onnx(op, onnx, time, false)});
    const char *other = ONNX_NODE(onnx, "Mul", {partners, turns_to_onnx(op, onnx, time, true)});
    return ONNX_NODE(onnx, "Concat", {ONNX_NODE(onnx, "Add", {own, other}), values}, {ONNX_INT("axis", 2)});
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const RotaryAttributes *rotary = op->attributes;
    const int x_heads = rotary->heads + 2 * rotary->key_heads;
    int64_t *sources = POOL_NEW(onnx->pool, int64_t, (int64_t)3 * rotary->heads);
    for (int head = 0; sources && head < x_heads; head++)
        for (int64_t copy = rotary_copies(rotary, head).begin; copy < rotary_copies(rotary, head).end; copy++)
            sources[copy] = head;
    onnx->graph->broken |= !sources;
    const char *x = onnx_input(onnx, op->in[0]);
    x = ONNX_NODE(onnx, "Reshape", {x, ONNX_LIST(onnx, 0, 0, x_heads, rotary->head_size)});
    if (sources)
        x = ONNX_NODE(onnx, "Gather", {x, onnx_integers(onnx, (Shape)DIMS(3 * rotary->heads), sources)},
                      {ONNX_INT("axis", 2)});
    x = rotary->base > 0 ? turn_to_onnx(op, onnx, x) : x;
    return onnx_usual(op->out[0],
                      ONNX_NODE(onnx, "Reshape", {x, ONNX_LIST(onnx, 0, 0, tensor_width(op->out[0]))}));
}

static const OpSample samples[] = {
    {&(RotaryAttributes){1, 1, 2, 100}, {{DIMS(2, 3, 6)}}},
    {&(RotaryAttributes){6, 2, 10, 1e4}, {{DIMS(3, 9, 100)}}},
    {&(RotaryAttributes){4, 1, 5}, {{DIMS(2, 4, 30)}}},
    {&(RotaryAttributes){3, 3, 64, 1e5}, {{DIMS(2, 40, 576)}}},
};

const OpType rotary_op = {
    .name = "rotary",
    .infer = infer,
    .gradient = gradient,
    .reference = reference,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .is_stepwise = true,
};

const OpType rotary_backward_op = {.name = "rotary_backward", .reference = reference};
