// A task is one head of one sample. It takes the queries a block at a time, against only the keys that the
// block can see. Scores lie as [keys, QUERIES], so each lane is a softmax of its own and no sum crosses a
// vector.
#include "core/ops/attention.h"

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/dropout.h"
#include "kernels/cpu/simd/exp.h"
#include "kernels/cpu/simd/gemm.h"
#include "kernels/cpu/simd/transpose.h"

enum { QUERIES = 32 }; // fewer would skip more under a causal mask, but starve the multipliers

typedef struct {
    AttentionShape shape;
    int threads;
    int64_t scratch; // floats for each thread
} Plan;

typedef struct {
    AttentionShape shape;
    int64_t length, stride; // the stride is between the steps of qkv
    int64_t in_qkv, in_y;   // where its first step lies
    float scale;
    uint64_t random_key;
    float *transposed;       // [head_size, QUERIES]
    float *weights, *slopes; // [time, QUERIES]; only the backward pass has slopes
    Lookahead *lookahead;
} Head;

typedef struct {
    int64_t first, count; // of its queries
    int64_t keys;
} Block;

static bool prepare(CpuCall *call) {
    const Op *op = call->op;
    Plan plan = {attention_shape(op), threads_for_flops(call->threads, 8 * op->type->flops(op))};
    int64_t squares = op->type == &attention_op ? 1 : 2;
    plan.scratch = (plan.shape.head_size + squares * plan.shape.time) * QUERIES;
    workspace_reserve(call, plan.threads * plan.scratch);
    call->algorithm = "fused";
    call->plan = pool_copy(&call->pool, &plan, sizeof plan);
    return call->plan != NULL;
}

static Head head_at(const Work *work, int64_t index, int thread, Lookahead *lookahead) {
    const Plan *plan = work->call->plan;
    const AttentionShape shape = plan->shape;
    const int32_t *lengths = work->data->in[ATTENTION_LENGTHS];
    int64_t sample = index / shape.heads, head = index % shape.heads,
            start = sample * shape.time * shape.width;
    float *scratch = (float *)work->data->workspace + thread * plan->scratch;
    return (Head){.shape = shape,
                  .length = lengths ? lengths[sample] : shape.time,
                  .stride = (int64_t)3 * shape.width,
                  .in_qkv = 3 * start + head * shape.head_size,
                  .in_y = start + head * shape.head_size,
                  .scale = 1 / sqrtf((float)shape.head_size),
                  .random_key = attention_dropout_key(&shape.dropout, work->data->step, sample, head),
                  .transposed = scratch,
                  .weights = scratch + (int64_t)shape.head_size * QUERIES,
                  .slopes = scratch + (int64_t)(shape.head_size + shape.time) * QUERIES,
                  .lookahead = lookahead};
}

// A head is scattered over its sample, which defeats the processor's own fetching. So each fetches a share of
// the next sample, where samples are small enough to wait in the cache.
static Lookahead next_sample(const Work *work, int64_t index) {
    enum { MOST_VALUES = 16384 };
    const AttentionShape *shape = &((const Plan *)work->call->plan)->shape;
    const int64_t values = (int64_t)shape->time * shape->width, share = values / shape->heads;
    const Range in_y = {(index + shape->heads) * share, (index + shape->heads + 1) * share};
    const Range in_qkv = {3 * in_y.begin, 3 * in_y.end};
    const bool forward = work->call->op->type == &attention_op;
    Lookahead lookahead = {0};
    if (values > MOST_VALUES || in_y.end > shape->samples * values || work->data->in[ATTENTION_LENGTHS])
        return lookahead;
    lookahead_add(&lookahead, work->data->out[0], forward ? in_y : in_qkv);
    lookahead_add(&lookahead, work->data->in[0], forward ? in_qkv : in_y);
    lookahead_add(&lookahead, forward ? NULL : work->data->in[ATTENTION_BACKWARD_QKV], in_qkv);
    lookahead_pace(&lookahead, share * shape->time * (forward ? 2 : 5));
    return lookahead;
}

static Block block_at(const Head *head, int64_t first) {
    int64_t count = min64(QUERIES, head->length - first);
    return (Block){first, count, head->shape.causal ? first + count : head->length};
}

// The keys that some lane of the vector at `lane` sees.
static int64_t keys_seen(const Head *head, Block block, int64_t lane) {
    return head->shape.causal ? min64(block.keys, block.first + lane + LANES) : block.keys;
}

// products[keys, QUERIES] = by_key[keys, head_size] * by_query[queries, head_size]^T, in whole vectors.
static void multiply_pairs(const Head *head, Block block, const float *by_key, const float *by_query,
                           int64_t query_stride, float *products) {
    const int64_t size = head->shape.head_size;
    if (block.count % LANES)
        memset(head->transposed, 0, (size_t)size * QUERIES * sizeof(float));
    transpose(by_query + block.first * query_stride, query_stride, block.count, size, head->transposed,
              QUERIES);
    gemm(&(Gemm){block.keys, round_up(block.count, LANES), size, by_key, head->stride, 1, head->transposed,
                 QUERIES, products, QUERIES, .lookahead = head->lookahead});
}

// to[queries, head_size] = pairs^T * by_key[keys, head_size]
static void sum_over_keys(const Head *head, Block block, const float *pairs, const float *by_key, float *to,
                          int64_t to_stride) {
    gemm(&(Gemm){block.count, head->shape.head_size, block.keys, pairs, 1, QUERIES, by_key, head->stride,
                 to + block.first * to_stride, to_stride, .lookahead = head->lookahead});
}

// to[keys, head_size] += pairs * by_query[queries, head_size]. The last block sees every key, and so goes
// first.
static void sum_over_queries(const Head *head, Block block, const float *pairs, const float *by_query,
                             int64_t query_stride, float *to) {
    gemm(&(Gemm){block.keys, head->shape.head_size, block.count, pairs, QUERIES, 1,
                 by_query + block.first * query_stride, query_stride, to, head->stride,
                 .accumulate = block.first + block.count < head->length, .lookahead = head->lookahead});
}

// `value` in the lanes whose query may see `key`.
SPECIALISED Vec where_seen(bool causal, IntVec queries, int64_t key, Vec value, Vec otherwise) {
    IntVec hidden = queries < (causal ? (int32_t)key : 0);
    return (Vec)((hidden & (IntVec)otherwise) | (~hidden & (IntVec)value));
}

SPECIALISED Vec after_dropout(const Head *head, IntVec queries, int64_t key, Vec value) {
    if (head->shape.dropout.rate == 0)
        return value;
    return where_kept(ATTENTION_COUNTER((BitsVec)queries, (uint32_t)key), head->random_key,
                      dropout_threshold(&head->shape.dropout), value * (1 / (1 - head->shape.dropout.rate)));
}

static void clear_keys(float *column, int64_t first, int64_t end) {
    for (int64_t key = first; key < end; key++)
        store(column + key * QUERIES, splat(0));
}

// Turns one vector's scores into weights. `saved`, which may be NULL, is the head's.
static void softmax_lanes(const Head head, Block block, int64_t lane, float *saved) {
    const IntVec queries = lane_numbers() + (int32_t)(block.first + lane);
    const int64_t keys = keys_seen(&head, block, lane);
    float *column = head.weights + lane;
    Vec largest = splat(-INFINITY), sum = splat(0);
    for (int64_t key = 0; key < keys; key++)
        largest = larger(largest, where_seen(head.shape.causal, queries, key, load(column + key * QUERIES),
                                             splat(-INFINITY)));
    for (int64_t key = 0; key < keys; key++) {
        Vec power = vec_exp((load(column + key * QUERIES) - largest) * head.scale);
        power = where_seen(head.shape.causal, queries, key, power, splat(0));
        sum += power;
        store(column + key * QUERIES, power);
    }
    const Vec share = 1 / sum;
    for (int64_t key = 0; key < keys; key++)
        store(column + key * QUERIES,
              after_dropout(&head, queries, key, load(column + key * QUERIES) * share));
    clear_keys(column, keys, block.keys);
    for (int64_t i = 0; saved && i < min64(LANES, block.count - lane); i++)
        saved[block.first + lane + i] = largest[i] * head.scale + logf(sum[i]);
}

static void clear_padding(const Head *head, float *values, int64_t stride) {
    for (int64_t step = head->length; step < head->shape.time; step++)
        memset(values + step * stride, 0, (size_t)head->shape.head_size * sizeof *values);
}

static void attend(const void *context, int64_t index, int thread) {
    const Operands *data = ((const Work *)context)->data;
    Lookahead lookahead = next_sample(context, index);
    const Head head = head_at(context, index, thread, &lookahead);
    const int64_t width = head.shape.width, time = head.shape.time;
    const float *q = (const float *)data->in[ATTENTION_QKV] + head.in_qkv, *k = q + width, *v = k + width;
    float *y = (float *)data->out[ATTENTION_Y] + head.in_y;
    float *saved = data->out[ATTENTION_SAVED] ? (float *)data->out[ATTENTION_SAVED] + index * time : NULL;
    for (int64_t first = 0; first < head.length; first += QUERIES) {
        const Block block = block_at(&head, first);
        multiply_pairs(&head, block, k, q, head.stride, head.weights);
        for (int64_t lane = 0; lane < block.count; lane += LANES)
            softmax_lanes(head, block, lane, saved);
        sum_over_keys(&head, block, head.weights, v, y, width);
    }
    clear_padding(&head, y, width);
    if (saved)
        memset(saved + head.length, 0, (size_t)(time - head.length) * sizeof *saved);
}

// From scores and the gradients of the weights, to the weights and the gradients of the scores.
static void differentiate_lanes(const Head head, Block block, int64_t lane, const float *saved) {
    const IntVec queries = lane_numbers() + (int32_t)(block.first + lane);
    const int64_t keys = keys_seen(&head, block, lane);
    const Vec normaliser = load_some(saved + block.first + lane, first_lanes(block.count - lane));
    float *weights = head.weights + lane, *slopes = head.slopes + lane;
    Vec expected = splat(0);
    for (int64_t key = 0, at = 0; key < keys; key++, at += QUERIES) {
        Vec weight = vec_exp(load(weights + at) * head.scale - normaliser);
        weight = where_seen(head.shape.causal, queries, key, weight, splat(0));
        expected += after_dropout(&head, queries, key, weight) * load(slopes + at);
        store(weights + at, weight);
    }
    for (int64_t key = 0, at = 0; key < keys; key++, at += QUERIES) {
        Vec weight = load(weights + at), kept = after_dropout(&head, queries, key, weight);
        store(slopes + at, (kept * load(slopes + at) - weight * expected) * head.scale);
        store(weights + at, kept);
    }
    clear_keys(weights, keys, block.keys);
    clear_keys(slopes, keys, block.keys);
}

static void attend_backward(const void *context, int64_t index, int thread) {
    const Operands *data = ((const Work *)context)->data;
    Lookahead lookahead = next_sample(context, index);
    const Head head = head_at(context, index, thread, &lookahead);
    const int64_t width = head.shape.width;
    const float *q = (const float *)data->in[ATTENTION_BACKWARD_QKV] + head.in_qkv, *k = q + width,
                *v = k + width;
    const float *dy = (const float *)data->in[ATTENTION_BACKWARD_DY] + head.in_y;
    const float *saved = (const float *)data->in[ATTENTION_BACKWARD_SAVED] + index * head.shape.time;
    float *dq = (float *)data->out[ATTENTION_QKV] + head.in_qkv, *dk = dq + width, *dv = dk + width;
    for (int64_t first = round_up(head.length, QUERIES) - QUERIES; first >= 0; first -= QUERIES) {
        const Block block = block_at(&head, first);
        multiply_pairs(&head, block, k, q, head.stride, head.weights);
        multiply_pairs(&head, block, v, dy, width, head.slopes);
        for (int64_t lane = 0; lane < block.count; lane += LANES)
            differentiate_lanes(head, block, lane, saved);
        sum_over_keys(&head, block, head.slopes, k, dq, head.stride);
        sum_over_queries(&head, block, head.slopes, q, head.stride, dk);
        sum_over_queries(&head, block, head.weights, dy, width, dv);
    }
    for (int64_t part = 0; part < 3; part++)
        clear_padding(&head, dq + part * width, head.stride);
}

static bool run(const CpuCall *call, const Operands *data) {
    const Plan *plan = call->plan;
    parallel_for(plan->threads, (int64_t)plan->shape.samples * plan->shape.heads,
                 call->op->type == &attention_op ? attend : attend_backward, &(Work){call, data});
    return true;
}

const CpuKernel attention_kernel = {&attention_op, run, prepare};
const CpuKernel attention_backward_kernel = {&attention_backward_op, run, prepare};
