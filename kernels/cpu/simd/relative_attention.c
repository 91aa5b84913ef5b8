// A task is one head of one sample. It takes the queries a block at a time, against only the keys that the
// block can see.
//
// A block's scores have a row for each query, and two readings. By position, the rows are `pitch` apart. The
// next query finds the same key one position sooner, so by key they are `pitch - 1` apart. One product thus
// adds to the other where it lies, and the paper's shift moves nothing:
//
//     position   0 1 2 3 4 5
//     query 0    . . a b c d
//     query 1    . a b c d .
//     query 2    a b c d . .
#include "core/ops/relative_attention.h"

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/dropout.h"
#include "kernels/cpu/simd/exp.h"
#include "kernels/cpu/simd/gemm.h"
#include "kernels/cpu/simd/transpose.h"

enum { QUERIES = 4 * STRIP }; // fewer would skip more under a causal mask, but read the keys more often

typedef struct {
    RelativeShape shape;
    bool is_backward;
    int threads;
    int64_t pitch;    // between the rows of all that is in a thread's scratch
    int64_t scratch;  // floats for each thread
    int64_t partials; // in the workspace: each head's gradient of r, as [N, heads, distances, head_size]
} Plan;

// A head's part of a tensor's rows, or a block's scores.
typedef struct {
    float *values; // NULL for a gradient that is not wanted
    int64_t stride;
} Rows;

// The terms of the scores and the values, or their gradients.
typedef struct {
    Rows with_u, with_v, keys, values, positions;
} Terms;

typedef struct {
    RelativeShape shape;
    int length, first_key;
    float scale;
    uint64_t random_key;
    Terms in;
    Rows y; // or its gradient
    // In the thread's scratch. Only the backward pass has the last of each.
    Rows keys_across, positions_across, values_across; // transposed: [head_size, pitch]
    Rows weights, slopes;                              // [QUERIES, pitch]
} Head;

typedef struct {
    Range queries, keys, positions;
} Block;

static int64_t count_of(Range range) {
    return range.end - range.begin;
}

static float *row_at(Rows rows, int64_t row) {
    return rows.values + row * rows.stride;
}

static bool prepare(CpuCall *call) {
    const Op *op = call->op;
    Plan plan = {relative_shape(op), op->type == &relative_attention_backward_op,
                 threads_for_flops(call->threads, 8 * op_flops(op))};
    const RelativeShape *shape = &plan.shape;
    const int64_t size = shape->head_size;
    plan.pitch = odd_lines(max64(shape->distances, shape->keys + QUERIES + LANES));
    plan.scratch = (2 * size + QUERIES + (plan.is_backward ? size + QUERIES : 0)) * plan.pitch;
    workspace_reserve(call, plan.threads * plan.scratch);
    if (op->out[RELATIVE_POSITIONS])
        plan.partials = workspace_reserve(call, shape->samples * tensor_count(op->out[RELATIVE_POSITIONS]));
    call->algorithm = "fused";
    call->plan = pool_copy(&call->pool, &plan, sizeof plan);
    return call->plan != NULL;
}

// Of tensor[N, steps, 2 * width], which may be NULL.
static Rows half_of(const RelativeShape *shape, float *tensor, int64_t steps, int64_t index, int64_t half) {
    const int64_t sample = index / shape->heads, feature = index % shape->heads * shape->head_size;
    return (Rows){tensor ? tensor + (2 * sample * steps + half) * shape->width + feature : NULL,
                  (int64_t)2 * shape->width};
}

static Terms terms_of(const RelativeShape *shape, void *const *tensors, int64_t index, Rows positions) {
    return (Terms){half_of(shape, tensors[RELATIVE_QUERIES], shape->time, index, 0),
                   half_of(shape, tensors[RELATIVE_QUERIES], shape->time, index, 1),
                   half_of(shape, tensors[RELATIVE_KEYS_VALUES], shape->keys, index, 0),
                   half_of(shape, tensors[RELATIVE_KEYS_VALUES], shape->keys, index, 1), positions};
}

static Rows take_rows(float **scratch, int64_t count, int64_t pitch) {
    *scratch += count * pitch;
    return (Rows){*scratch - count * pitch, pitch};
}

static Head head_at(const Work *work, int64_t index, int thread) {
    const Plan *plan = work->call->plan;
    const RelativeShape shape = plan->shape;
    void *const *in = work->data->in + relative_slot(work->call->op, 0);
    const int32_t *lengths = in[RELATIVE_LENGTHS], *held = in[RELATIVE_HELD];
    const int64_t sample = index / shape.heads, feature = index % shape.heads * shape.head_size;
    float *y = plan->is_backward ? work->data->in[RELATIVE_BACKWARD_DY] : work->data->out[0];
    float *scratch = (float *)work->data->workspace + thread * plan->scratch;
    Head head = {
        .shape = shape,
        .length = lengths ? lengths[sample] : shape.time,
        .first_key = shape.memory - (held ? held[sample] : 0),
        .scale = 1 / sqrtf((float)shape.head_size),
        .random_key = attention_dropout_key(&shape.dropout, work->data->step, sample, index % shape.heads),
        .in = terms_of(&shape, in, index, (Rows){(float *)in[RELATIVE_POSITIONS] + feature, shape.width}),
        .y = {y + sample * shape.time * shape.width + feature, shape.width}};
    head.keys_across = take_rows(&scratch, shape.head_size, plan->pitch);
    head.positions_across = take_rows(&scratch, shape.head_size, plan->pitch);
    head.weights = take_rows(&scratch, QUERIES, plan->pitch);
    if (plan->is_backward) {
        head.values_across = take_rows(&scratch, shape.head_size, plan->pitch);
        head.slopes = take_rows(&scratch, QUERIES, plan->pitch);
    }
    return head;
}

// Of at most `most` queries from `first` on.
static Block block_at(const Head *head, int first, int most) {
    const RelativeShape *shape = &head->shape;
    const int end = (int)min64((int64_t)first + most, head->length);
    const int end_key = shape->memory + (shape->causal ? end : head->length);
    return (Block){{first, end},
                   {head->first_key, end_key},
                   {relative_position(shape, end - 1, head->first_key),
                    min64(relative_position(shape, first, end_key), shape->distances)}};
}

static Rows by_key(Rows scores, Block block) {
    return (Rows){scores.values + count_of(block.queries) - 1, scores.stride - 1};
}

// How many of the block's keys one of its rows sees.
static int64_t keys_seen(const Head *head, Block block, int64_t row) {
    return count_of(block.keys) - (head->shape.causal ? count_of(block.queries) - 1 - row : 0);
}

static void lay_across(const Head *head, Rows from, Range rows, Rows to) {
    transpose(row_at(from, rows.begin), from.stride, count_of(rows), head->shape.head_size,
              to.values + rows.begin, to.stride);
}

// pairs[queries, columns] = by_query[queries, head_size] * across[head_size, columns]
static void multiply_pairs(const Head *head, Block block, Rows by_query, Rows across, Range columns,
                           Rows pairs, bool accumulate) {
    gemm(&(Gemm){count_of(block.queries), count_of(columns), head->shape.head_size,
                 row_at(by_query, block.queries.begin), by_query.stride, 1, across.values + columns.begin,
                 across.stride, pairs.values, pairs.stride, accumulate});
}

// to[queries, head_size] = pairs * by_column[columns, head_size]
static void sum_over_columns(const Head *head, Block block, Rows pairs, Range columns, Rows by_column,
                             Rows to) {
    if (to.values)
        gemm(&(Gemm){count_of(block.queries), head->shape.head_size, count_of(columns), pairs.values,
                     pairs.stride, 1, row_at(by_column, columns.begin), by_column.stride,
                     row_at(to, block.queries.begin), to.stride});
}

// to[columns, head_size] += pairs^T * by_query[queries, head_size]
static void sum_over_queries(const Head *head, Block block, Rows pairs, Range columns, Rows by_query,
                             Rows to) {
    if (to.values)
        gemm(&(Gemm){count_of(columns), head->shape.head_size, count_of(block.queries), pairs.values, 1,
                     pairs.stride, row_at(by_query, block.queries.begin), by_query.stride,
                     row_at(to, columns.begin), to.stride, .accumulate = true});
}

static void clear(float *values, int64_t begin, int64_t end) {
    memset(values + begin, 0, (size_t)(end - begin) * sizeof *values);
}

static void clear_rows(const Head *head, Rows rows, int64_t begin, int64_t end) {
    for (int64_t row = begin; rows.values && row < end; row++)
        clear(row_at(rows, row), 0, head->shape.head_size);
}

// Turns `count` scores into powers, and returns the factor that makes those a softmax. It takes whole
// vectors, for which the pitch leaves room, and zeroes their spare lanes.
static float exponentiate(float *scores, int64_t count, float scale) {
    Vec largest = splat(-INFINITY), sum = splat(0);
    for (int64_t i = 0; i < count; i += LANES)
        largest = larger(largest, where_first(count - i, load(scores + i), largest));
    largest = splat(max_lanes(largest));
    for (int64_t i = 0; i < count; i += LANES) {
        const Vec power = where_first(count - i, vec_exp((load(scores + i) - largest) * scale), splat(0));
        sum += power;
        store(scores + i, power);
    }
    return 1 / sum_lanes(sum);
}

// For the keys from the head's `column`th on.
SPECIALISED Vec after_dropout(const Head *head, int64_t query, int64_t column, Vec weights) {
    if (head->shape.dropout.rate == 0)
        return weights;
    const BitsVec counters =
        ATTENTION_COUNTER((uint32_t)query, (BitsVec)lane_numbers() + (uint32_t)(head->first_key + column));
    return where_kept(counters, head->random_key, dropout_threshold(&head->shape.dropout),
                      weights * (1 / (1 - head->shape.dropout.rate)));
}

// Readies the head for `score`.
static void lay_terms_across(const Head *head) {
    const Block all = block_at(head, 0, head->length);
    lay_across(head, head->in.keys, all.keys, head->keys_across);
    lay_across(head, head->in.positions, all.positions, head->positions_across);
    if (head->values_across.values)
        lay_across(head, head->in.values, all.keys, head->values_across);
}

// What a causal mask hides is left undefined.
static void score(const Head *head, Block block) {
    multiply_pairs(head, block, head->in.with_v, head->positions_across, block.positions, head->weights,
                   false);
    multiply_pairs(head, block, head->in.with_u, head->keys_across, block.keys, by_key(head->weights, block),
                   true);
}

static void softmax_row(const Head head, Block block, int64_t row) {
    const int64_t seen = keys_seen(&head, block, row), query = block.queries.begin + row;
    float *weights = row_at(by_key(head.weights, block), row);
    const float share = exponentiate(weights, seen, head.scale);
    for (int64_t i = 0; i < seen; i += LANES)
        store(weights + i, after_dropout(&head, query, i, load(weights + i) * share));
    clear(weights, seen, count_of(block.keys));
}

static void attend(const void *context, int64_t index, int thread) {
    const Head head = head_at(context, index, thread);
    lay_terms_across(&head);
    for (int first = 0; first < head.length; first += QUERIES) {
        const Block block = block_at(&head, first, QUERIES);
        score(&head, block);
        for (int64_t row = 0; row < count_of(block.queries); row++)
            softmax_row(head, block, row);
        sum_over_columns(&head, block, by_key(head.weights, block), block.keys, head.in.values, head.y);
    }
    clear_rows(&head, head.y, head.length, head.shape.time);
}

// From scores and the gradients of the weights, to the weights and the gradients of the scores. Those get
// zeros on both sides, so that they can be read by position too.
static void differentiate_row(const Head head, Block block, int64_t row) {
    const int64_t seen = keys_seen(&head, block, row), query = block.queries.begin + row;
    float *weights = row_at(by_key(head.weights, block), row),
          *slopes = row_at(by_key(head.slopes, block), row);
    const float share = exponentiate(weights, seen, head.scale);
    clear(slopes, row + 1 - count_of(block.queries), 0);
    clear(slopes, seen, max64(count_of(block.keys) + row, round_up(seen, LANES)));
    Vec expected = splat(0);
    for (int64_t i = 0; i < seen; i += LANES)
        expected += after_dropout(&head, query, i, load(weights + i) * share) * load(slopes + i);
    expected = splat(sum_lanes(expected));
    for (int64_t i = 0; i < seen; i += LANES) {
        const Vec weight = load(weights + i) * share, kept = after_dropout(&head, query, i, weight);
        store(slopes + i, (kept * load(slopes + i) - weight * expected) * head.scale);
        store(weights + i, kept);
    }
    clear(weights, seen, count_of(block.keys));
}

static Rows partial_of(const Work *work, int64_t index) {
    const Plan *plan = work->call->plan;
    const int64_t size = plan->shape.head_size, start = plan->partials + index * plan->shape.distances * size;
    return (Rows){work->data->out[RELATIVE_POSITIONS] ? (float *)work->data->workspace + start : NULL, size};
}

static void attend_backward(const void *context, int64_t index, int thread) {
    const Head head = head_at(context, index, thread);
    const Terms d =
        terms_of(&head.shape, ((const Work *)context)->data->out, index, partial_of(context, index));
    lay_terms_across(&head);
    clear_rows(&head, d.with_u, head.length, head.shape.time);
    clear_rows(&head, d.with_v, head.length, head.shape.time);
    clear_rows(&head, d.keys, 0, head.shape.keys);
    clear_rows(&head, d.values, 0, head.shape.keys);
    clear_rows(&head, d.positions, 0, head.shape.distances);
    for (int first = 0; first < head.length; first += QUERIES) {
        const Block block = block_at(&head, first, QUERIES);
        const Rows slopes = by_key(head.slopes, block);
        score(&head, block);
        multiply_pairs(&head, block, head.y, head.values_across, block.keys, slopes, false);
        for (int64_t row = 0; row < count_of(block.queries); row++)
            differentiate_row(head, block, row);
        sum_over_columns(&head, block, slopes, block.keys, head.in.keys, d.with_u);
        sum_over_columns(&head, block, head.slopes, block.positions, head.in.positions, d.with_v);
        sum_over_queries(&head, block, slopes, block.keys, head.in.with_u, d.keys);
        sum_over_queries(&head, block, head.slopes, block.positions, head.in.with_v, d.positions);
        sum_over_queries(&head, block, by_key(head.weights, block), block.keys, head.y, d.values);
    }
}

// All samples share r, so its gradient is the sum of theirs, in a fixed order.
static void sum_partials(const void *context, int64_t head, int thread) {
    (void)thread;
    const Work *work = context;
    const RelativeShape shape = ((const Plan *)work->call->plan)->shape;
    const Rows sums = {(float *)work->data->out[RELATIVE_POSITIONS] + head * shape.head_size, shape.width};
    for (int64_t sample = 0; sample < shape.samples; sample++) {
        const float *part = partial_of(work, sample * shape.heads + head).values;
        for (int64_t row = 0; row < shape.distances; row++, part += shape.head_size)
            for (int64_t i = 0; i < shape.head_size; i += LANES) {
                const Lanes lanes = first_lanes(shape.head_size - i);
                float *sum = row_at(sums, row) + i;
                store_some(sum, load_some(part + i, lanes) + (sample ? load_some(sum, lanes) : splat(0)),
                           lanes);
            }
    }
}

static bool run(const CpuCall *call, const Operands *data) {
    const Plan *plan = call->plan;
    parallel_for(plan->threads, (int64_t)plan->shape.samples * plan->shape.heads,
                 plan->is_backward ? attend_backward : attend, &(Work){call, data});
    if (data->out[RELATIVE_POSITIONS])
        parallel_for(plan->threads, plan->shape.heads, sum_partials, &(Work){call, data});
    return true;
}

const CpuKernel relative_attention_kernel = {&relative_attention_op, run, prepare};
const CpuKernel relative_attention_backward_kernel = {&relative_attention_backward_op, run, prepare};
