// A score joins a query, a key and a position, and any two of them fix the third. A block owns a tile of one
// kind, in one head and one slice of its features, and meets a second kind a tile at a time. The third then
// runs along the diagonals, in a band twice as long as a tile. No weight reaches memory, and every result has
// one writer.

#include "kernels/cuda/tiles.cuh"

namespace {

// A thread holds SPAN x SPAN pairs of a tile, and SPAN x BREADTH values of a slice.
constexpr int SPAN = 2, BREADTH = 4, TILE = SIDE * SPAN, SLICE = SIDE * BREADTH, BAND = 2 * TILE - 1;

#define EACH(row, column, columns)       \
    UNROLLED                             \
    for (int row = 0; row < SPAN; row++) \
        UNROLLED                         \
    for (int column = 0; column < (columns); column++)

using Tile = float[SPAN][SPAN];
using Slice = float[SPAN][BREADTH];
using Staged = float[BAND][SLICE + 1]; // the odd length spreads a column over the banks

enum Owner { QUERIES, KEYS, POSITIONS };

// What the gradient of a query's softmax needs.
struct Summary {
    float normaliser; // the logarithm of its divisor
    float expected;   // the weighted mean of its weights' gradients
};

struct Job {
    RelativeShape shape;
    const StepValues *step;
    const int32_t *lengths, *held;
    const void *queries, *keys_values, *positions, *dy;
    Summary *summaries; // [N, heads, time]
};

// One head's part of a tensor. Rows outside [begin, end) count as zeros.
struct Steps {
    const void *values;
    unsigned start, stride;
    int begin, end;
};

struct Head {
    unsigned index; // in [N, heads]
    int first;      // of the block's own rows
    Steps with_u, with_v, keys, values, positions, y;
    float scale;
    uint64_t random_key;
};

__host__ DEVICE int rows_owned(const RelativeShape &shape, Owner owner) {
    return owner == QUERIES ? shape.time : owner == KEYS ? shape.keys : shape.distances;
}

DEVICE Head head_of(const Job &job, Owner owner) {
    const RelativeShape &shape = job.shape;
    const unsigned tiles = (rows_owned(shape, owner) + TILE - 1) / TILE, width = shape.width;
    const unsigned index = blockIdx.x / tiles, sample = index / shape.heads, head = index % shape.heads;
    const unsigned feature = head * shape.head_size, y = sample * shape.time * width;
    const unsigned q = 2 * y + feature, k = 2 * sample * shape.keys * width + feature;
    const int length = job.lengths ? job.lengths[sample] : shape.time;
    const int first_key = shape.memory - (job.held ? job.held[sample] : 0), end_key = shape.memory + length;
    return {index,
            int(blockIdx.x % tiles) * TILE,
            {job.queries, q, 2 * width, 0, length},
            {job.queries, q + width, 2 * width, 0, length},
            {job.keys_values, k, 2 * width, first_key, end_key},
            {job.keys_values, k + width, 2 * width, first_key, end_key},
            {job.positions, feature, width, 0, shape.distances},
            {job.dy, y + feature, width, 0, length},
            1 / sqrtf(float(shape.head_size)),
            attention_dropout_key(&shape.dropout, job.step, sample, head)};
}

// How the query, the key or the position changes over a tile: by -1, 0 or 1 for each step down or across.
struct Axis {
    int corner, down, across;

    DEVICE int at(int row, int column) const {
        return corner + down * row + across * column;
    }

    DEVICE int own(int row, int column) const {
        return at(row_in_tile(row), column_in_tile(column));
    }

    DEVICE int lowest() const {
        return corner - (down < 0 || across < 0 ? TILE - 1 : 0);
    }

    DEVICE int count() const {
        return down && across ? BAND : TILE;
    }

    DEVICE int highest() const {
        return lowest() + count() - 1;
    }
};

// A tile whose rows are the block's own. Queries meet keys, and the others meet queries.
struct Meeting {
    Axis query, key, position;
};

DEVICE Meeting meeting_of(const Job &job, const Head &head, Owner owner, int other) {
    const int own = head.first;
    if (owner == QUERIES)
        return {{own, 1, 0}, {other, 0, 1}, {relative_position(&job.shape, own, other), -1, 1}};
    if (owner == KEYS)
        return {{other, 0, 1}, {own, 1, 0}, {relative_position(&job.shape, other, own), 1, -1}};
    return {{other, 0, 1}, {own - relative_position(&job.shape, other, 0), 1, 1}, {own, 1, 0}};
}

DEVICE bool sees(const Job &job, const Head &head, int query, int key) {
    return query < head.y.end && key >= head.keys.begin && key < head.keys.end &&
           (!job.shape.causal || key <= job.shape.memory + query);
}

// False only where no query of the tile sees its key.
DEVICE bool may_see(const Job &job, const Head &head, const Meeting &pairs) {
    return pairs.query.lowest() < head.y.end && pairs.key.highest() >= head.keys.begin &&
           pairs.key.lowest() < head.keys.end &&
           (!job.shape.causal || pairs.key.lowest() <= job.shape.memory + pairs.query.highest());
}

DEVICE float kept(const Job &job, const Head &head, int query, int key) {
    return job.shape.dropout.rate > 0 ? attention_kept(&job.shape.dropout, head.random_key, query, key) : 1;
}

// Copies a slice of the rows that an axis covers, with zeros past the head's end.
template <class L> DEVICE void stage(const Job &job, Steps steps, Axis axis, int first_feature, Staged &to) {
    for (int i = int(threadIdx.x); i < axis.count() * SLICE; i += BLOCK) {
        const int step = axis.lowest() + i / SLICE, feature = first_feature + i % SLICE;
        const bool exists = step >= steps.begin && step < steps.end && feature < job.shape.head_size;
        to[i / SLICE][i % SLICE] =
            exists ? load_one<L>(steps.values, steps.start + step * steps.stride + feature) : 0;
    }
}

// Adds to each pair the dot product of its row of `a` with its row of `b`.
template <class L>
DEVICE void add_products(const Job &job, Steps a, Axis a_axis, Steps b, Axis b_axis, Staged (&staged)[2],
                         Tile &products) {
    for (int feature = 0; feature < job.shape.head_size; feature += SLICE) {
        __syncthreads();
        stage<L>(job, a, a_axis, feature, staged[0]);
        stage<L>(job, b, b_axis, feature, staged[1]);
        __syncthreads();
        for (int i = 0; i < min(SLICE, job.shape.head_size - feature); i++)
            EACH(row, column, SPAN) {
                products[row][column] += staged[0][a_axis.own(row, column) - a_axis.lowest()][i] *
                                         staged[1][b_axis.own(row, column) - b_axis.lowest()][i];
            }
    }
}

// Adds to each of the block's own rows the slices of its pairs' rows of `values`, times `factors`.
template <class L>
DEVICE void add_weighted(const Job &job, const Tile &factors, Steps values, Axis axis, Staged (&staged)[2],
                         Slice &sums) {
    __syncthreads();
    EACH(row, column, SPAN) {
        staged[0][row_in_tile(row)][column_in_tile(column)] = factors[row][column];
    }
    stage<L>(job, values, axis, int(blockIdx.y) * SLICE, staged[1]);
    __syncthreads();
    for (int i = 0; i < TILE; i++)
        EACH(row, column, BREADTH) {
            const int other = axis.at(row_in_tile(row), i) - axis.lowest();
            sums[row][column] += staged[0][row_in_tile(row)][i] * staged[1][other][column_in_tile(column)];
        }
}

// To a tensor that is laid out as `like`.
template <class L>
DEVICE void store_slice(const Job &job, const Head &head, Owner owner, const Slice &sums, Steps like,
                        void *to) {
    EACH(row, column, BREADTH) {
        const int step = head.first + row_in_tile(row),
                  feature = int(blockIdx.y) * SLICE + column_in_tile(column);
        if (step < rows_owned(job.shape, owner) && feature < job.shape.head_size)
            store_one<L>(to, like.start + step * like.stride + feature, sums[row][column]);
    }
}

// Those of the pairs that are hidden are minus infinity.
template <class L>
DEVICE void score(const Job &job, const Head &head, const Meeting &pairs, Staged (&staged)[2], Tile &scores) {
    add_products<L>(job, head.with_u, pairs.query, head.keys, pairs.key, staged, scores);
    add_products<L>(job, head.with_v, pairs.query, head.positions, pairs.position, staged, scores);
    EACH(row, column, SPAN) {
        const bool seen = sees(job, head, pairs.query.own(row, column), pairs.key.own(row, column));
        scores[row][column] = seen ? scores[row][column] * head.scale : -INFINITY;
    }
}

template <class L> TILED_KERNEL attend(Job job, void *y) {
    __shared__ Staged staged[2];
    const Head head = head_of(job, QUERIES);
    RunningSoftmax softmax[SPAN];
    Slice sums = {};
    for (int other = head.keys.begin; other < head.keys.end; other += TILE) {
        const Meeting pairs = meeting_of(job, head, QUERIES, other);
        if (!may_see(job, head, pairs))
            break;
        Tile weights = {};
        score<L>(job, head, pairs, staged, weights);
        UNROLLED
        for (int row = 0; row < SPAN; row++) {
            const float shrink = softmax[row].take(weights[row]);
            for (float &sum : sums[row])
                sum *= shrink;
        }
        EACH(row, column, SPAN) {
            weights[row][column] *= kept(job, head, pairs.query.own(row, column), pairs.key.own(row, column));
        }
        add_weighted<L>(job, weights, head.values, pairs.key, staged, sums);
    }
    UNROLLED
    for (int row = 0; row < SPAN; row++) {
        const float divisor = softmax[row].divisor();
        for (float &sum : sums[row])
            sum /= divisor;
    }
    store_slice<L>(job, head, QUERIES, sums, head.y, y);
}

template <class L> TILED_KERNEL summarise(Job job) {
    __shared__ Staged staged[2];
    const Head head = head_of(job, QUERIES);
    RunningSoftmax softmax[SPAN];
    float expected[SPAN] = {};
    for (int other = head.keys.begin; other < head.keys.end; other += TILE) {
        const Meeting pairs = meeting_of(job, head, QUERIES, other);
        if (!may_see(job, head, pairs))
            break;
        Tile weights = {}, slopes = {};
        score<L>(job, head, pairs, staged, weights);
        add_products<L>(job, head.y, pairs.query, head.values, pairs.key, staged, slopes);
        UNROLLED
        for (int row = 0; row < SPAN; row++)
            expected[row] *= softmax[row].take(weights[row]);
        EACH(row, column, SPAN) {
            expected[row] += weights[row][column] * slopes[row][column] *
                             kept(job, head, pairs.query.own(row, column), pairs.key.own(row, column));
        }
    }
    UNROLLED
    for (int row = 0; row < SPAN; row++) {
        const int query = head.first + row_in_tile(row);
        const float divisor = softmax[row].divisor(), total = team_sum(expected[row], SIDE);
        if (column_in_tile(0) == 0 && query < job.shape.time)
            job.summaries[head.index * job.shape.time + query] = {softmax[row].largest + logf(divisor),
                                                                  total / divisor};
    }
}

// The weights after dropout, and the gradients of the products in the scores.
template <class L>
DEVICE void differentiate_pairs(const Job &job, const Head &head, const Meeting &pairs, Staged (&staged)[2],
                                Tile &weights, Tile &slopes) {
    score<L>(job, head, pairs, staged, weights);
    add_products<L>(job, head.y, pairs.query, head.values, pairs.key, staged, slopes);
    EACH(row, column, SPAN) {
        const int query = pairs.query.own(row, column), key = pairs.key.own(row, column);
        const Summary summary =
            query < head.y.end ? job.summaries[head.index * job.shape.time + query] : Summary{};
        const float weight = expf(weights[row][column] - summary.normaliser),
                    factor = kept(job, head, query, key);
        weights[row][column] = weight * factor;
        slopes[row][column] = weight * (factor * slopes[row][column] - summary.expected) * head.scale;
    }
}

// Queries and keys have two gradients each, for the halves of their tensors. All samples share the positions,
// so theirs is only a part of a sum, in floats as [N, distances, width].
template <class L, Owner OWNER> TILED_KERNEL differentiate(Job job, void *gradient) {
    __shared__ Staged staged[2];
    const Head head = head_of(job, OWNER);
    const Steps others = OWNER == QUERIES ? head.keys : head.y;
    Slice first = {}, second = {};
    for (int other = others.begin; other < others.end; other += TILE) {
        const Meeting pairs = meeting_of(job, head, OWNER, other);
        if (!may_see(job, head, pairs))
            continue;
        Tile weights = {}, slopes = {};
        differentiate_pairs<L>(job, head, pairs, staged, weights, slopes);
        if constexpr (OWNER == QUERIES) {
            add_weighted<L>(job, slopes, head.keys, pairs.key, staged, first);
            add_weighted<L>(job, slopes, head.positions, pairs.position, staged, second);
        } else if constexpr (OWNER == KEYS) {
            add_weighted<L>(job, slopes, head.with_u, pairs.query, staged, first);
            add_weighted<L>(job, weights, head.y, pairs.query, staged, second);
        } else {
            add_weighted<L>(job, slopes, head.with_v, pairs.query, staged, first);
        }
    }
    if constexpr (OWNER == POSITIONS) {
        Steps part = head.positions;
        part.start += head.index / job.shape.heads * job.shape.distances * job.shape.width;
        store_slice<Wide<L>>(job, head, OWNER, first, part, gradient);
    } else {
        store_slice<L>(job, head, OWNER, first, OWNER == QUERIES ? head.with_u : head.keys, gradient);
        store_slice<L>(job, head, OWNER, second, OWNER == QUERIES ? head.with_v : head.values, gradient);
    }
}

template <class L> KERNEL sum_parts(const float *parts, unsigned samples, unsigned count, void *sums) {
    const unsigned at = thread_number();
    if (at >= count)
        return;
    float sum = 0;
    for (unsigned sample = 0; sample < samples; sample++)
        sum += parts[sample * count + at];
    store_one<L>(sums, at, sum);
}

} // namespace

static unsigned tile_count(const RelativeShape &shape, Owner owner) {
    return unsigned(divide_up(rows_owned(shape, owner), TILE) * shape.samples * shape.heads);
}

// A result that is NULL is not wanted.
static bool launch_slices(const CudaCall *call, void (*kernel)(Job, void *), Owner owner, const Job &job,
                          void *result) {
    const dim3 grid(tile_count(job.shape, owner), unsigned(divide_up(job.shape.head_size, SLICE)));
    return !result || launch(call, kernel, grid, dim3(BLOCK), job, result);
}

static Job job_of(const CudaCall *call, const Operands *data) {
    void *const *in = data->in + relative_slot(call->op, 0);
    return {relative_shape(call->op),
            data->step,
            static_cast<const int32_t *>(in[RELATIVE_LENGTHS]),
            static_cast<const int32_t *>(in[RELATIVE_HELD]),
            in[RELATIVE_QUERIES],
            in[RELATIVE_KEYS_VALUES],
            in[RELATIVE_POSITIONS]};
}

static bool forward(const CudaCall *call, const Operands *data) {
    return with_type(call->op->in[0]->dtype, [&](auto layout) {
        return launch_slices(call, attend<decltype(layout)>, QUERIES, job_of(call, data), data->out[0]);
    });
}

static int64_t summary_count(const RelativeShape &shape) {
    return int64_t(shape.samples) * shape.heads * shape.time;
}

// The workspace has the summaries, and right after them the parts of the positions' gradient.
static bool prepare_backward(CudaCall *call) {
    const RelativeShape shape = relative_shape(call->op);
    const Tensor *dpositions = call->op->out[RELATIVE_POSITIONS];
    const int64_t parts = dpositions ? shape.samples * tensor_count(dpositions) : 0;
    workspace_reserve(call, summary_count(shape) * int64_t(sizeof(Summary)) + parts * int64_t(sizeof(float)));
    return true;
}

static bool backward(const CudaCall *call, const Operands *data) {
    Job job = job_of(call, data);
    job.dy = data->in[RELATIVE_BACKWARD_DY];
    job.summaries = static_cast<Summary *>(data->workspace);
    void *dpositions = data->out[RELATIVE_POSITIONS];
    float *parts = dpositions ? floats(job.summaries + summary_count(job.shape)) : nullptr;
    const unsigned count = unsigned(job.shape.distances * job.shape.width);
    return with_type(call->op->in[0]->dtype, [&](auto layout) {
        using L = decltype(layout);
        return launch(call, summarise<L>, dim3(tile_count(job.shape, QUERIES)), dim3(BLOCK), job) &&
               launch_slices(call, differentiate<L, QUERIES>, QUERIES, job, data->out[RELATIVE_QUERIES]) &&
               launch_slices(call, differentiate<L, KEYS>, KEYS, job, data->out[RELATIVE_KEYS_VALUES]) &&
               launch_slices(call, differentiate<L, POSITIONS>, POSITIONS, job, parts) &&
               (!parts || launch_each(call, sum_parts<L>, count, parts, unsigned(job.shape.samples), count,
                                      dpositions));
    });
}

const CudaKernel relative_attention_kernel = {"relative_attention", forward};
const CudaKernel relative_attention_backward_kernel = {"relative_attention_backward", backward,
                                                       prepare_backward};
