#include "core/ops/attention.h"

#include <math.h>

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    const int *dims = op->in[ATTENTION_QKV]->shape.dims;
    out[ATTENTION_Y] = tensor_like(op->in[ATTENTION_QKV]);
    out[ATTENTION_Y].shape.dims[2] /= 3;
    if (op->training)
        out[ATTENTION_SAVED].shape =
            (Shape)DIMS(dims[0], ((const AttentionAttributes *)op->attributes)->heads, dims[1]);
    return true;
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return (Op){.type = &attention_backward_op,
                .attributes = forward->attributes,
                .in = {output_gradient, forward->in[ATTENTION_QKV], forward->out[ATTENTION_Y],
                       forward->in[ATTENTION_LENGTHS], forward->out[ATTENTION_SAVED]}};
}

// One query of one head, and the keys that it sees.
typedef struct {
    AttentionShape shape;
    int step, keys; // no keys at a padded step
    uint64_t random_key;
    int64_t query, first_key, stride; // in qkv; a key's value lies `width` further on
    int64_t result;                   // in y
} Query;

// `index` is its place in saved[N, heads, time].
static Query query_at(const Op *op, const Operands *data, int64_t index) {
    const AttentionShape shape = attention_shape(op);
    const int32_t *lengths = data->in[ATTENTION_LENGTHS];
    int64_t sample = index / shape.time / shape.heads, head = index / shape.time % shape.heads;
    int64_t stride = (int64_t)3 * shape.width, start = sample * shape.time * stride + head * shape.head_size;
    int step = (int)(index % shape.time), length = lengths ? lengths[sample] : shape.time;
    int keys = shape.causal ? step + 1 : length;
    return (Query){.shape = shape,
                   .step = step,
                   .keys = step < length ? keys : 0,
                   .random_key = attention_dropout_key(&shape.dropout, data->step, sample, head),
                   .query = start + step * stride,
                   .first_key = start + shape.width,
                   .stride = stride,
                   .result = (sample * shape.time + step) * shape.width + head * shape.head_size};
}

static int64_t query_count(const Op *op) {
    const AttentionShape shape = attention_shape(op);
    return (int64_t)shape.samples * shape.heads * shape.time;
}

static double dot(const double *a, const double *b, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static void add_scaled(double *to, double factor, const double *from, int count) {
    for (int i = 0; i < count; i++)
        to[i] += factor * from[i];
}

static double score(const Query *q, const double *qkv, int key) {
    return dot(qkv + q->query, qkv + q->first_key + key * q->stride, q->shape.head_size) /
           sqrt(q->shape.head_size);
}

static double kept(const Query *q, int key) {
    return attention_kept(&q->shape.dropout, q->random_key, (uint32_t)q->step, (uint32_t)key);
}

static void forward(const Op *op, const Operands *data) {
    const double *qkv = data->in[ATTENTION_QKV];
    double *y = data->out[ATTENTION_Y], *saved = data->out[ATTENTION_SAVED];
    for (int64_t index = 0; index < query_count(op); index++) {
        const Query q = query_at(op, data, index);
        double normaliser = q.keys ? score(&q, qkv, 0) : 0;
        for (int key = 1; key < q.keys; key++) {
            double next = score(&q, qkv, key);
            normaliser = fmax(normaliser, next) + log1p(exp(-fabs(normaliser - next)));
        }
        for (int key = 0; key < q.keys; key++)
            add_scaled(y + q.result, exp(score(&q, qkv, key) - normaliser) * kept(&q, key),
                       qkv + q.first_key + key * q.stride + q.shape.width, q.shape.head_size);
        if (saved)
            saved[index] = normaliser;
    }
}

static void backward(const Op *op, const Operands *data) {
    const double *qkv = data->in[ATTENTION_BACKWARD_QKV], *y = data->in[ATTENTION_BACKWARD_Y];
    const double *saved = data->in[ATTENTION_BACKWARD_SAVED];
    double *dqkv = data->out[ATTENTION_QKV];
    for (int64_t index = 0; index < query_count(op); index++) {
        const Query q = query_at(op, data, index);
        const double *dy = (const double *)data->in[ATTENTION_BACKWARD_DY] + q.result;
        const int size = q.shape.head_size;
        double expected = dot(dy, y + q.result, size);
        for (int key = 0; key < q.keys; key++) {
            int64_t k = q.first_key + key * q.stride, v = k + q.shape.width;
            double weight = exp(score(&q, qkv, key) - saved[index]);
            double slope = weight * (kept(&q, key) * dot(dy, qkv + v, size) - expected) / sqrt(size);
            add_scaled(dqkv + q.query, slope, qkv + k, size);
            add_scaled(dqkv + k, slope, qkv + q.query, size);
            add_scaled(dqkv + v, weight * kept(&q, key), dy, size);
        }
    }
}

// Two products, over the pairs of steps that a causal mask leaves.
static double forward_flops(const Op *op) {
    const AttentionShape shape = attention_shape(op);
    double keys = shape.causal ? (shape.time + 1) / 2.0 : shape.time;
    return 4.0 * shape.samples * shape.time * keys * shape.width;
}

static double backward_flops(const Op *op) {
    return 2 * forward_flops(op);
}

static Interval domain(const Op *op, int slot) {
    const double log_time = log(attention_shape(op).time);
    return slot == ATTENTION_LENGTHS          ? lengths_domain(op->in[0])
           : slot == ATTENTION_BACKWARD_SAVED ? (Interval){log_time, log_time + 1}
                                              : (Interval){0};
}

ShortText attention_describe(const Op *op) {
    const AttentionAttributes *attention = op->attributes;
    return format_short("%d heads%s%s", attention->heads, attention->causal ? ", causal" : "",
                        op->training && attention->dropout.rate > 0 ? ", dropout" : "");
}

// Which keys each query sees, to broadcast over [N, heads, time, time]; NULL for all. Padding comes last, so
// a causal mask hides it too.
static const char *mask_to_onnx(const Op *op, Onnx *onnx, const char *qkv) {
    if (!attention_shape(op).causal)
        return op->in[ATTENTION_LENGTHS]
                   ? ONNX_NODE(onnx, "Unsqueeze", {onnx_present(onnx), ONNX_LIST(onnx, 1, 2)})
                   : NULL;
    const char *sizes = ONNX_NODE(onnx, "Shape", {qkv}), *one = onnx_integer(onnx, 1);
    const char *time = ONNX_NODE(onnx, "Gather", {sizes, one});
    const char *steps = ONNX_NODE(onnx, "Range", {onnx_integer(onnx, 0), time, one});
    return ONNX_NODE(onnx, "LessOrEqual", {steps, ONNX_NODE(onnx, "Unsqueeze", {steps, ONNX_LIST(onnx, 1)})});
}

// The queries, keys or values, from [N, time, 3 * heads, head_size].
static const char *part_to_onnx(Onnx *onnx, const char *by_head, int64_t part, int64_t heads,
                                OnnxAttribute order) {
    const char *slice = onnx_slice(onnx, by_head, 2, part * heads, (part + 1) * heads);
    return ONNX_NODE(onnx, "Transpose", {slice}, {order});
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const AttentionShape shape = attention_shape(op);
    const OnnxAttribute swap = ONNX_INTS("perm", 0, 2, 1, 3);
    const char *qkv = onnx_input(onnx, op->in[ATTENTION_QKV]), *mask = mask_to_onnx(op, onnx, qkv);
    const char *by_head =
        ONNX_NODE(onnx, "Reshape", {qkv, ONNX_LIST(onnx, 0, 0, (int64_t)3 * shape.heads, shape.head_size)});
    const char *queries = part_to_onnx(onnx, by_head, 0, shape.heads, swap);
    const char *keys = part_to_onnx(onnx, by_head, 1, shape.heads, ONNX_INTS("perm", 0, 2, 3, 1));
    const char *values = part_to_onnx(onnx, by_head, 2, shape.heads, swap);
    const char *scale = onnx_number(onnx, 1 / sqrtf((float)shape.head_size));
    const char *scores = ONNX_NODE(onnx, "Mul", {ONNX_NODE(onnx, "MatMul", {queries, keys}), scale});
    if (mask)
        scores = ONNX_NODE(onnx, "Where", {mask, scores, onnx_number(onnx, -INFINITY)});
    const char *weights = ONNX_NODE(onnx, "Softmax", {scores}, {ONNX_INT("axis", 3)});
    const char *mixed = ONNX_NODE(onnx, "Transpose", {ONNX_NODE(onnx, "MatMul", {weights, values})}, {swap});
    return onnx_usual(op->out[ATTENTION_Y],
                      ONNX_NODE(onnx, "Reshape", {mixed, ONNX_LIST(onnx, 0, 0, shape.width)}));
}

#define LENGTHS(samples, time) [ATTENTION_LENGTHS] = {DIMS(samples), DTYPE_I32, 1, (time) + 1}

static const OpSample samples[] = {
    {&(AttentionAttributes){1}, {{DIMS(2, 1, 3)}}},
    {&(AttentionAttributes){3, true}, {{DIMS(4, 7, 36)}}},
    {&(AttentionAttributes){4, true}, {{DIMS(3, 64, 384)}}},
    {&(AttentionAttributes){2}, {{DIMS(2, 45, 210), .low = -2, .high = 2}}},
    {&(AttentionAttributes){2}, {{DIMS(7, 70, 30)}, LENGTHS(7, 70)}},
    {&(AttentionAttributes){2, true, {0.3F, 1}}, {{DIMS(5, 75, 48)}, LENGTHS(5, 75)}},
    {&(AttentionAttributes){1, false, {0.5F, 2}}, {{DIMS(2, 19, 450)}}},
    {&(AttentionAttributes){2, true, {0.5F, 2}}, {{DIMS(3, 33, 24)}, LENGTHS(3, 33)}, .evaluating = true},
    // Scores whose exponentials overflow.
    {&(AttentionAttributes){1, true}, {{DIMS(2, 20, 12), .low = 6.5, .high = 7.5}}, .evaluating = true},
};

const OpType attention_op = {
    .name = "attention",
    .infer = infer,
    .gradient = gradient,
    .reference = forward,
    .flops = forward_flops,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .domain = domain,
    .describe = attention_describe,
};

const OpType attention_backward_op = {
    .name = "attention_backward",
    .reference = backward,
    .flops = backward_flops,
    .domain = domain,
    .describe = attention_describe,
};
