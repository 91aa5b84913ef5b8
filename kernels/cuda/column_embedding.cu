#include "kernels/cuda/launch.cuh"

// Only the ramps between a value and zero differ from those of zero.
DEVICE float bend(ColumnSizes sizes, const float *knots, const float *steps, float x) {
    const RampPlace place = ramp_place(knots, sizes.bins, x), zero = ramp_place(knots, sizes.bins, 0);
    const int low = min(place.bin, zero.bin), high = max(place.bin, zero.bin);
    float between = 0;
    for (int bin = low; bin < high; bin++)
        between += steps[bin * sizes.size];
    return (place.bin < zero.bin ? -between : between) + place.part * steps[place.bin * sizes.size] -
           zero.part * steps[zero.bin * sizes.size];
}

template <class L>
KERNEL embed_columns(ColumnSizes sizes, const float *x, const float *weight, const float *steps,
                     const float *knots, void *y) {
    const unsigned at = thread_number(), size = unsigned(sizes.size), value = at / size, i = at % size;
    if (value >= unsigned(sizes.rows) * unsigned(sizes.columns))
        return;
    const unsigned column = value % unsigned(sizes.columns), bins = unsigned(sizes.bins);
    if (column < unsigned(sizes.numbers))
        return store_one<L>(
            y, at,
            soft_clip(x[value]) * weight[column * size + i] +
                bend(sizes, knots + column * (bins + 1), steps + column * bins * size + i, x[value]));
    const int row = category_row(sizes, x[value]);
    store_one<L>(y, at, row < 0 ? 0 : weight[unsigned(row) * size + i]);
}

static bool forward(const CudaCall *call, const Operands *data) {
    const Tensor *y = call->op->out[0];
    return with_type(y->dtype, [&](auto layout) {
        return launch_each(call, embed_columns<decltype(layout)>, tensor_count(y), column_sizes(call->op),
                           floats(data->in[COLUMNS_X]), floats(data->in[COLUMNS_WEIGHT]),
                           floats(data->in[COLUMNS_STEPS]), floats(data->in[COLUMNS_KNOTS]), data->out[0]);
    });
}

const CudaKernel column_embedding_kernel = {"column_embedding", forward};

struct Gradients {
    ColumnSizes sizes;
    const float *x, *knots;
    const void *dy;
    float *weight, *steps; // either may be null
};

constexpr unsigned ACROSS = 8, DOWN = BLOCK / ACROSS;

// A block sums one vector's gradient down the rows: that of a number's step, or after its last, of its slope.
template <class L> KERNEL sum_numbers(Gradients job) {
    __shared__ float tile[DOWN][ACROSS];
    const unsigned size = unsigned(job.sizes.size), bins = unsigned(job.sizes.bins),
                   column = blockIdx.x / (bins + 1), bin = blockIdx.x % (bins + 1),
                   i = blockIdx.y * ACROSS + threadIdx.x;
    const float *ends = job.knots + blockIdx.x;
    float *gradient = bin < bins ? job.steps : job.weight, sum = 0;
    for (unsigned row = threadIdx.y; i < size && row < unsigned(job.sizes.rows); row += DOWN) {
        const unsigned value = row * unsigned(job.sizes.columns) + column;
        const float x = job.x[value], factor = bin < bins
                                                   ? ramp_place(ends, 1, x).part - ramp_place(ends, 1, 0).part
                                                   : soft_clip(x);
        sum += factor * load_one<L>(job.dy, value * size + i);
    }
    tile[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.y > 0 || i >= size || !gradient)
        return;
    for (unsigned line = 1; line < DOWN; line++)
        sum += tile[line][threadIdx.x];
    gradient[(bin < bins ? column * bins + bin : column) * size + i] += sum;
}

// Categories are dealt to the blocks down the grid, each of them one warp that goes through all the values
// in order. So each sum has one writer and one order.
template <class L> KERNEL sum_categories(Gradients job) {
    const unsigned size = unsigned(job.sizes.size), i = blockIdx.x * WARP + threadIdx.x,
                   columns = unsigned(job.sizes.columns), count = unsigned(job.sizes.rows) * columns;
    for (unsigned first = 0; first < count; first += WARP) {
        const unsigned next = first + threadIdx.x;
        const int seen = next < count && next % columns >= unsigned(job.sizes.numbers)
                             ? category_row(job.sizes, job.x[next])
                             : -1;
        unsigned own = __ballot_sync(WHOLE_WARP, seen >= 0 && unsigned(seen) % gridDim.y == blockIdx.y);
        for (; own && i < size; own &= own - 1) {
            const unsigned value = first + unsigned(__ffs(int(own))) - 1;
            job.weight[unsigned(category_row(job.sizes, job.x[value])) * size + i] +=
                load_one<L>(job.dy, value * size + i);
        }
    }
}

static bool clear(const CudaCall *call, const Operands *data, int slot) {
    return call->op->accumulate || !data->out[slot] ||
           cuda_clear(call, data->out[slot], tensor_bytes(call->op->out[slot]));
}

static bool backward(const CudaCall *call, const Operands *data) {
    constexpr int64_t MOST_SHARES = 256;
    const ColumnSizes sizes = column_sizes(call->op);
    const Gradients job = {
        sizes,       floats(data->in[COLUMNS_BACKWARD_X]), floats(data->in[COLUMNS_KNOTS]),
        data->in[0], floats(data->out[COLUMNS_WEIGHT]),    floats(data->out[COLUMNS_STEPS])};
    const dim3 vectors(unsigned(sizes.numbers * (sizes.bins + 1)), unsigned(divide_up(sizes.size, ACROSS))),
        shares(unsigned(divide_up(sizes.size, WARP)),
               unsigned(min64(sizes.vectors - sizes.numbers, MOST_SHARES)));
    return clear(call, data, COLUMNS_WEIGHT) && clear(call, data, COLUMNS_STEPS) &&
           with_type(call->op->in[0]->dtype, [&](auto layout) {
               using L = decltype(layout);
               return (!vectors.x || launch(call, sum_numbers<L>, vectors, dim3(ACROSS, DOWN), job)) &&
                      (!shares.y || !job.weight || launch(call, sum_categories<L>, shares, dim3(WARP), job));
           });
}

const CudaKernel column_embedding_backward_kernel = {"column_embedding_backward", backward};
