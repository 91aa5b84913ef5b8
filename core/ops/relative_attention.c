#include "core/ops/relative_attention.h"

#include <math.h>

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    out[0] = tensor_like(op->in[RELATIVE_QUERIES]);
    out[0].shape.dims[2] /= 2;
    return true;
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    Op op = {&relative_attention_backward_op, forward->attributes, {output_gradient}};
    for (int input = 0; input <= RELATIVE_HELD; input++)
        op.in[RELATIVE_BACKWARD_INPUTS + input] = forward->in[input];
    return op;
}

// One query of one head.
typedef struct {
    RelativeShape shape;
    const double *queries, *keys_values, *positions;
    int64_t sample, feature; // the head's first
    int step;
    int first_key, end_key; // of those that it sees, which at a padded step are none
    uint64_t random_key;
    int64_t result; // in y
} Query;

// Where the terms of one score lie in their tensors.
typedef struct {
    int64_t with_u, with_v, key, value, position;
} Pair;

static int64_t query_count(const Op *op) {
    const RelativeShape shape = relative_shape(op);
    return (int64_t)shape.samples * shape.time * shape.heads;
}

static Query query_at(const Op *op, const Operands *data, int64_t index) {
    const RelativeShape shape = relative_shape(op);
    void *const *in = data->in + relative_slot(op, 0);
    const int32_t *lengths = in[RELATIVE_LENGTHS], *held = in[RELATIVE_HELD];
    const int64_t sample = index / shape.heads / shape.time, head = index % shape.heads;
    const int step = (int)(index / shape.heads % shape.time), length = lengths ? lengths[sample] : shape.time;
    return (Query){.shape = shape,
                   .queries = in[RELATIVE_QUERIES],
                   .keys_values = in[RELATIVE_KEYS_VALUES],
                   .positions = in[RELATIVE_POSITIONS],
                   .sample = sample,
                   .feature = head * shape.head_size,
                   .step = step,
                   .first_key = shape.memory - (held ? held[sample] : 0),
                   .end_key = step < length ? shape.memory + (shape.causal ? step + 1 : length) : 0,
                   .random_key = attention_dropout_key(&shape.dropout, data->step, sample, head),
                   .result = index * shape.head_size};
}

static Pair pair_at(const Query *q, int key) {
    const int64_t width = q->shape.width;
    const int64_t with_u = (q->sample * q->shape.time + q->step) * 2 * width + q->feature;
    const int64_t k = (q->sample * q->shape.keys + key) * 2 * width + q->feature;
    return (Pair){with_u, with_u + width, k, k + width,
                  relative_position(&q->shape, q->step, key) * width + q->feature};
}

static double dot(const Query *q, const double *a, const double *b) {
    double sum = 0;
    for (int i = 0; i < q->shape.head_size; i++)
        sum += a[i] * b[i];
    return sum;
}

// `to` may be NULL.
static void add_scaled(const Query *q, double *to, int64_t at, double factor, const double *from) {
    for (int i = 0; to && i < q->shape.head_size; i++)
        to[at + i] += factor * from[i];
}

static double score(const Query *q, int key) {
    const Pair at = pair_at(q, key);
    return (dot(q, q->queries + at.with_u, q->keys_values + at.key) +
            dot(q, q->queries + at.with_v, q->positions + at.position)) /
           sqrt(q->shape.head_size);
}

// The logarithm of the softmax's divisor.
static double normaliser_of(const Query *q) {
    double normaliser = -INFINITY;
    for (int key = q->first_key; key < q->end_key; key++) {
        const double next = score(q, key);
        normaliser = fmax(normaliser, next) + log1p(exp(-fabs(normaliser - next)));
    }
    return normaliser;
}

static double kept(const Query *q, int key) {
    return attention_kept(&q->shape.dropout, q->random_key, (uint32_t)q->step, (uint32_t)key);
}

static void forward(const Op *op, const Operands *data) {
    for (int64_t index = 0; index < query_count(op); index++) {
        const Query q = query_at(op, data, index);
        const double normaliser = normaliser_of(&q);
        for (int key = q.first_key; key < q.end_key; key++)
            add_scaled(&q, data->out[0], q.result, exp(score(&q, key) - normaliser) * kept(&q, key),
                       q.keys_values + pair_at(&q, key).value);
    }
}

static double weight_slope(const Query *q, const double *dy, int key) {
    return kept(q, key) * dot(q, dy, q->keys_values + pair_at(q, key).value);
}

static void backward(const Op *op, const Operands *data) {
    double *dqueries = data->out[RELATIVE_QUERIES], *dkeys_values = data->out[RELATIVE_KEYS_VALUES];
    for (int64_t index = 0; index < query_count(op); index++) {
        const Query q = query_at(op, data, index);
        const double *dy = (const double *)data->in[RELATIVE_BACKWARD_DY] + q.result;
        const double normaliser = normaliser_of(&q);
        double expected = 0;
        for (int key = q.first_key; key < q.end_key; key++)
            expected += exp(score(&q, key) - normaliser) * weight_slope(&q, dy, key);
        for (int key = q.first_key; key < q.end_key; key++) {
            const Pair at = pair_at(&q, key);
            const double weight = exp(score(&q, key) - normaliser);
            const double slope = weight * (weight_slope(&q, dy, key) - expected) / sqrt(q.shape.head_size);
            add_scaled(&q, dqueries, at.with_u, slope, q.keys_values + at.key);
            add_scaled(&q, dqueries, at.with_v, slope, q.positions + at.position);
            add_scaled(&q, dkeys_values, at.key, slope, q.queries + at.with_u);
            add_scaled(&q, dkeys_values, at.value, weight * kept(&q, key), dy);
            add_scaled(&q, data->out[RELATIVE_POSITIONS], at.position, slope, q.queries + at.with_v);
        }
    }
}

// Three products, over the pairs that a causal mask leaves when the memory is full.
static double forward_flops(const Op *op) {
    const RelativeShape shape = relative_shape(op);
    const double keys = shape.memory + (shape.causal ? (shape.time + 1) / 2.0 : shape.time);
    return 6.0 * shape.samples * shape.time * keys * shape.width;
}

static double backward_flops(const Op *op) {
    return 2 * forward_flops(op);
}

static Interval domain(const Op *op, int slot) {
    return slot == relative_slot(op, RELATIVE_LENGTHS) ? lengths_domain(op->in[0])
           : slot == relative_slot(op, RELATIVE_HELD)  ? (Interval){0, relative_shape(op).memory + 1.0}
                                                       : (Interval){0};
}

// One half of a tensor[N, time, 2 * width], cut into heads and with its axes in `order`.
static const char *half_to_onnx(const Op *op, Onnx *onnx, int slot, int64_t half, OnnxAttribute order) {
    const RelativeShape shape = relative_shape(op);
    const char *sizes = ONNX_LIST(onnx, 0, 0, 2, shape.heads, shape.head_size);
    const char *halves = ONNX_NODE(onnx, "Reshape", {onnx_input(onnx, op->in[slot]), sizes});
    const char *own = ONNX_NODE(onnx, "Gather", {halves, onnx_integer(onnx, half)}, {ONNX_INT("axis", 2)});
    return ONNX_NODE(onnx, "Transpose", {own}, {order});
}

// (q + v) . r for every distance: [N, heads, time, distances].
static const char *distances_to_onnx(const Op *op, Onnx *onnx, const char *with_v) {
    const RelativeShape shape = relative_shape(op);
    const Tensor *positions = op->in[RELATIVE_POSITIONS];
    const char *rows = onnx_in_form(onnx, positions, onnx_rows(positions, NULL));
    const char *by_head =
        ONNX_NODE(onnx, "Reshape", {rows, ONNX_LIST(onnx, 0, shape.heads, shape.head_size)});
    return ONNX_NODE(onnx, "MatMul",
                     {with_v, ONNX_NODE(onnx, "Transpose", {by_head}, {ONNX_INTS("perm", 1, 2, 0)})});
}

// Adds the positions' term to scores[N, heads, time, time], and hides the keys that a query does not see.
// Padding comes last, so a causal mask hides it too.
static const char *place_scores(const Op *op, Onnx *onnx, const char *scores, const char *by_distance) {
    const bool causal = relative_shape(op).causal;
    const char *zero = onnx_integer(onnx, 0), *one = onnx_integer(onnx, 1);
    const char *sizes = ONNX_NODE(onnx, "Shape", {scores});
    const char *time = ONNX_NODE(onnx, "Gather", {sizes, onnx_integer(onnx, 2)});
    const char *steps = ONNX_NODE(onnx, "Range", {zero, time, one});
    const char *ahead =
        ONNX_NODE(onnx, "Sub", {steps, ONNX_NODE(onnx, "Unsqueeze", {steps, ONNX_LIST(onnx, 1)})});
    const char *last = ONNX_NODE(onnx, "Sub", {time, one});
    const char *rows = ONNX_NODE(onnx, "Add", {causal ? ONNX_NODE(onnx, "Min", {ahead, zero}) : ahead, last});
    const char *by_key =
        ONNX_NODE(onnx, "GatherElements", {by_distance, ONNX_NODE(onnx, "Expand", {rows, sizes})},
                  {ONNX_INT("axis", 3)});
    scores = ONNX_NODE(onnx, "Add", {scores, by_key});
    if (!causal && !op->in[RELATIVE_LENGTHS])
        return scores;
    const char *seen = causal ? ONNX_NODE(onnx, "LessOrEqual", {ahead, zero})
                              : ONNX_NODE(onnx, "Unsqueeze", {onnx_present(onnx), ONNX_LIST(onnx, 1, 2)});
    return ONNX_NODE(onnx, "Where", {seen, scores, onnx_number(onnx, -INFINITY)});
}

// An exported model has no memory, so its keys are its own steps.
static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const RelativeShape shape = relative_shape(op);
    const OnnxAttribute swap = ONNX_INTS("perm", 0, 2, 1, 3);
    const char *with_u = half_to_onnx(op, onnx, RELATIVE_QUERIES, 0, swap);
    const char *with_v = half_to_onnx(op, onnx, RELATIVE_QUERIES, 1, swap);
    const char *keys = half_to_onnx(op, onnx, RELATIVE_KEYS_VALUES, 0, ONNX_INTS("perm", 0, 2, 3, 1));
    const char *values = half_to_onnx(op, onnx, RELATIVE_KEYS_VALUES, 1, swap);
    const char *by_distance = distances_to_onnx(op, onnx, with_v);
    const char *scores = place_scores(op, onnx, ONNX_NODE(onnx, "MatMul", {with_u, keys}), by_distance);
    const char *scale = onnx_number(onnx, 1 / sqrtf((float)shape.head_size));
    const char *weights =
        ONNX_NODE(onnx, "Softmax", {ONNX_NODE(onnx, "Mul", {scores, scale})}, {ONNX_INT("axis", 3)});
    const char *mixed = ONNX_NODE(onnx, "Transpose", {ONNX_NODE(onnx, "MatMul", {weights, values})}, {swap});
    return onnx_usual(op->out[0], ONNX_NODE(onnx, "Reshape", {mixed, ONNX_LIST(onnx, 0, 0, shape.width)}));
}

#define INPUTS(samples, time, keys, distances, width)                         \
    {DIMS(samples, time, 2 * (width))}, {DIMS(samples, keys, 2 * (width))}, { \
        DIMS(distances, width)                                                \
    }
#define LENGTHS(samples, time) [RELATIVE_LENGTHS] = {DIMS(samples), DTYPE_I32, 1, (time) + 1}
#define HELD(samples, fewest, most) [RELATIVE_HELD] = {DIMS(samples), DTYPE_I32, fewest, (most) + 1}

static const OpSample samples[] = {
    {&(AttentionAttributes){1, true}, {INPUTS(2, 1, 1, 1, 1)}, .evaluating = true},
    {&(AttentionAttributes){3, true}, {INPUTS(2, 7, 7, 7, 12)}},
    {&(AttentionAttributes){2, true}, {INPUTS(2, 64, 96, 96, 32), HELD(2, 32, 32)}},
    {&(AttentionAttributes){1, true, {0.3F, 1}},
     {INPUTS(5, 37, 112, 112, 5), LENGTHS(5, 37), HELD(5, 0, 75)}},
    {&(AttentionAttributes){1, true}, {INPUTS(2, 9, 12, 12, 70), HELD(2, 1, 3)}},
    {&(AttentionAttributes){2, false, {0.5F, 2}}, {INPUTS(3, 45, 45, 89, 6), LENGTHS(3, 45)}},
    {&(AttentionAttributes){1, false, {0.5F, 2}}, {INPUTS(2, 33, 33, 65, 8)}, .evaluating = true},
    // Scores whose exponentials overflow.
    {&(AttentionAttributes){1, true},
     {{DIMS(2, 20, 8), .low = 6.5, .high = 7.5}, {DIMS(2, 20, 8), .low = 6.5, .high = 7.5}, {DIMS(20, 4)}},
     .evaluating = true},
};

const OpType relative_attention_op = {
    .name = "relative_attention",
    .infer = infer,
    .gradient = gradient,
    .reference = forward,
    .flops = forward_flops,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .domain = domain,
    .describe = attention_describe,
    .joins = true,
};

const OpType relative_attention_backward_op = {
    .name = "relative_attention_backward",
    .reference = backward,
    .flops = backward_flops,
    .domain = domain,
    .describe = attention_describe,
};
