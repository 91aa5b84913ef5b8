// A block owns a tile of one head's steps and a slice of its features, and meets the other steps a tile at a
// time, so no weight reaches memory. The forward pass and the queries' gradient own queries; the gradients of
// keys and values own keys. Every result thus has one writer.
#include "kernels/cuda/tiles.cuh"

// A thread holds SPAN x SPAN values of a tile.
constexpr unsigned SPAN = 4, TILE = SIDE * SPAN, DEPTH = TILE / 2;

#define EACH_VALUE(row, column)               \
    UNROLLED                                  \
    for (unsigned row = 0; row < SPAN; row++) \
        UNROLLED                              \
    for (unsigned column = 0; column < SPAN; column++)

struct Tile {
    float at[SPAN][SPAN];
};

using Staged = float[TILE][TILE + 1]; // the odd length spreads a column over the banks

struct Job {
    AttentionShape shape;
    const StepValues *step;
    const int32_t *lengths;
    const void *qkv, *dy;
    float *saved, *expected; // [N, heads, time]; expected is dy . y, the weighted mean of a query's slopes
    void *out;
};

// One head's part of y, or of a third of qkv.
struct Steps {
    unsigned start, stride;
};

struct Head {
    unsigned size, time, length, first; // the first of the block's own steps
    unsigned in_saved;
    Steps y, q, k, v;
    float scale;
    uint64_t random_key;
};

DEVICE Head head_of(const Job &job) {
    const AttentionShape &shape = job.shape;
    unsigned time = shape.time, width = shape.width, tiles = (time + TILE - 1) / TILE;
    unsigned index = blockIdx.x / tiles, sample = index / shape.heads, head = index % shape.heads;
    unsigned start = sample * time * width, q = 3 * start + head * shape.head_size;
    return {unsigned(shape.head_size),
            time,
            job.lengths ? unsigned(job.lengths[sample]) : time,
            blockIdx.x % tiles * TILE,
            index * time,
            {start + head * shape.head_size, width},
            {q, 3 * width},
            {q + width, 3 * width},
            {q + 2 * width, 3 * width},
            1 / sqrtf(float(shape.head_size)),
            attention_dropout_key(&shape.dropout, job.step, sample, head)};
}

// Copies `FEATURES` features of a tile of steps, with zeros for padding and past the head's end.
template <class L, unsigned FEATURES>
DEVICE void stage(const Head &head, const void *values, Steps steps, unsigned first_step,
                  unsigned first_feature, Staged &to) {
    for (unsigned i = threadIdx.x; i < TILE * FEATURES; i += BLOCK) {
        unsigned step = first_step + i / FEATURES, feature = first_feature + i % FEATURES;
        to[i / FEATURES][i % FEATURES] =
            step < head.length && feature < head.size
                ? load_one<L>(values, steps.start + step * steps.stride + feature)
                : 0;
    }
}

// The dot product of each of the block's own steps with each of the tile from `other` on.
template <class L>
DEVICE Tile multiply_pairs(const Head &head, const void *own_values, Steps own, const void *other_values,
                           Steps others, unsigned other, Staged (&staged)[2]) {
    Tile products = {};
    for (unsigned feature = 0; feature < head.size; feature += DEPTH) {
        __syncthreads();
        stage<L, DEPTH>(head, own_values, own, head.first, feature, staged[0]);
        stage<L, DEPTH>(head, other_values, others, other, feature, staged[1]);
        __syncthreads();
        for (unsigned i = 0; i < min(DEPTH, head.size - feature); i++)
            EACH_VALUE(row, column) {
                products.at[row][column] +=
                    staged[0][row_in_tile(row)][i] * staged[1][column_in_tile(column)][i];
            }
    }
    return products;
}

// sums[own steps, slice] += pairs[own steps, other steps] * values[other steps, slice]
template <class L>
DEVICE void add_weighted(const Head &head, const Tile &pairs, const void *values, Steps others,
                         unsigned other, Staged (&staged)[2], Tile &sums) {
    __syncthreads();
    EACH_VALUE(row, column) {
        staged[0][row_in_tile(row)][column_in_tile(column)] = pairs.at[row][column];
    }
    stage<L, TILE>(head, values, others, other, blockIdx.y * TILE, staged[1]);
    __syncthreads();
    for (unsigned i = 0; i < min(TILE, head.length - other); i++)
        EACH_VALUE(row, column) {
            sums.at[row][column] += staged[0][row_in_tile(row)][i] * staged[1][i][column_in_tile(column)];
        }
}

template <class L> DEVICE void store_slice(const Head &head, const Tile &sums, void *values, Steps steps) {
    EACH_VALUE(row, column) {
        unsigned step = head.first + row_in_tile(row), feature = blockIdx.y * TILE + column_in_tile(column);
        if (step < head.time && feature < head.size)
            store_one<L>(values, steps.start + step * steps.stride + feature,
                         step < head.length ? sums.at[row][column] : 0);
    }
}

// Where the steps that the block meets end. A block of nothing but padding meets none.
DEVICE unsigned others_end(const Job &job, const Head &head, bool owns_keys) {
    return head.first >= head.length        ? 0
           : job.shape.causal && !owns_keys ? min(head.length, head.first + TILE)
                                            : head.length;
}

DEVICE bool sees(const Job &job, const Head &head, unsigned query, unsigned key) {
    return key < head.length && (!job.shape.causal || key <= query);
}

DEVICE float kept(const Job &job, const Head &head, unsigned query, unsigned key) {
    return job.shape.dropout.rate > 0 ? attention_kept(&job.shape.dropout, head.random_key, query, key) : 1;
}

template <class L> TILED_KERNEL attend(Job job) {
    __shared__ Staged staged[2];
    const Head head = head_of(job);
    RunningSoftmax softmax[SPAN];
    Tile sums = {};
    for (unsigned other = 0; other < others_end(job, head, false); other += TILE) {
        Tile pairs = multiply_pairs<L>(head, job.qkv, head.q, job.qkv, head.k, other, staged);
        EACH_VALUE(row, column) {
            bool seen = sees(job, head, head.first + row_in_tile(row), other + column_in_tile(column));
            pairs.at[row][column] = seen ? pairs.at[row][column] * head.scale : -INFINITY;
        }
        UNROLLED
        for (unsigned row = 0; row < SPAN; row++) {
            const float shrink = softmax[row].take(pairs.at[row]);
            for (float &sum : sums.at[row])
                sum *= shrink;
        }
        EACH_VALUE(row, column) {
            pairs.at[row][column] *=
                kept(job, head, head.first + row_in_tile(row), other + column_in_tile(column));
        }
        add_weighted<L>(head, pairs, job.qkv, head.v, other, staged, sums);
    }
    UNROLLED
    for (unsigned row = 0; row < SPAN; row++) {
        unsigned query = head.first + row_in_tile(row);
        float sum = softmax[row].divisor();
        for (float &value : sums.at[row])
            value /= sum;
        if (job.saved && blockIdx.y == 0 && column_in_tile(0) == 0 && query < head.time)
            job.saved[head.in_saved + query] = query < head.length ? softmax[row].largest + logf(sum) : 0;
    }
    store_slice<L>(head, sums, job.out, head.y);
}

template <class L> KERNEL expect(Job job, Rows heads, const void *y) {
    RowShare share = share_of(heads, blockIdx.x);
    unsigned step = share.row / job.shape.heads % job.shape.time, head = share.row % job.shape.heads;
    unsigned sample = share.row / job.shape.heads / job.shape.time;
    bool counts = share.end && (!job.lengths || step < unsigned(job.lengths[sample]));
    float sum = 0;
    for (unsigned k = share.first; counts && k < share.end; k += share.team)
        sum += load_one<L>(job.dy, share.start + k) * load_one<L>(y, share.start + k);
    sum = team_sum(sum, share.team);
    if (counts && share.first == 0)
        job.expected[(sample * job.shape.heads + head) * job.shape.time + step] = sum;
}

template <class L, bool OWNS_KEYS> TILED_KERNEL differentiate(Job job) {
    __shared__ Staged staged[2];
    const Head head = head_of(job);
    const Steps own = OWNS_KEYS ? head.k : head.q, others = OWNS_KEYS ? head.q : head.k;
    Tile own_gradient = {}, value_gradient = {};
    for (unsigned other = OWNS_KEYS && job.shape.causal ? head.first : 0;
         other < others_end(job, head, OWNS_KEYS); other += TILE) {
        Tile weights = multiply_pairs<L>(head, job.qkv, own, job.qkv, others, other, staged);
        Tile slopes = OWNS_KEYS ? multiply_pairs<L>(head, job.qkv, head.v, job.dy, head.y, other, staged)
                                : multiply_pairs<L>(head, job.dy, head.y, job.qkv, head.v, other, staged);
        EACH_VALUE(row, column) {
            unsigned mine = head.first + row_in_tile(row), theirs = other + column_in_tile(column);
            unsigned query = OWNS_KEYS ? theirs : mine, key = OWNS_KEYS ? mine : theirs;
            bool seen = query < head.length && sees(job, head, query, key);
            float weight =
                seen ? expf(weights.at[row][column] * head.scale - job.saved[head.in_saved + query]) : 0;
            float expected = seen ? job.expected[head.in_saved + query] : 0;
            weights.at[row][column] = weight * kept(job, head, query, key);
            slopes.at[row][column] =
                (weights.at[row][column] * slopes.at[row][column] - weight * expected) * head.scale;
        }
        add_weighted<L>(head, slopes, job.qkv, others, other, staged, own_gradient);
        if (OWNS_KEYS)
            add_weighted<L>(head, weights, job.dy, head.y, other, staged, value_gradient);
    }
    store_slice<L>(head, own_gradient, job.out, own);
    if (OWNS_KEYS)
        store_slice<L>(head, value_gradient, job.out, head.v);
}

static bool launch_tiles(const CudaCall *call, void (*kernel)(Job), const Job &job) {
    const AttentionShape &shape = job.shape;
    dim3 grid(unsigned(divide_up(shape.time, TILE) * shape.samples * shape.heads),
              unsigned(divide_up(shape.head_size, TILE)));
    return launch(call, kernel, grid, dim3(BLOCK), job);
}

static Job job_of(const CudaCall *call, const Operands *data) {
    Job job = {attention_shape(call->op), data->step,
               static_cast<const int32_t *>(data->in[ATTENTION_LENGTHS])};
    job.out = data->out[0];
    return job;
}

static bool forward(const CudaCall *call, const Operands *data) {
    Job job = job_of(call, data);
    job.qkv = data->in[ATTENTION_QKV];
    job.saved = floats(data->out[ATTENTION_SAVED]);
    return with_type(call->op->in[0]->dtype,
                     [&](auto layout) { return launch_tiles(call, attend<decltype(layout)>, job); });
}

static bool prepare_backward(CudaCall *call) {
    workspace_reserve(call, tensor_bytes(call->op->in[ATTENTION_BACKWARD_SAVED]));
    return true;
}

static bool backward(const CudaCall *call, const Operands *data) {
    Job job = job_of(call, data);
    job.qkv = data->in[ATTENTION_BACKWARD_QKV];
    job.dy = data->in[ATTENTION_BACKWARD_DY];
    job.saved = floats(data->in[ATTENTION_BACKWARD_SAVED]);
    job.expected = floats(data->workspace);
    Tensor by_head = {{4, {job.shape.samples, job.shape.time, job.shape.heads, job.shape.head_size}}};
    Rows heads = rows_of(&by_head);
    return with_type(call->op->in[0]->dtype, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, expect<L>, int64_t(heads.count) * heads.team, job, heads,
                           data->in[ATTENTION_BACKWARD_Y]) &&
               launch_tiles(call, differentiate<L, false>, job) &&
               launch_tiles(call, differentiate<L, true>, job);
    });
}

const CudaKernel attention_kernel = {"attention", forward};
const CudaKernel attention_backward_kernel = {"attention_backward", backward, prepare_backward};
