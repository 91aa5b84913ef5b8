// All steps of an LSTM in one launch. The recurrent weights stay in registers, dealt out by unit, and the
// blocks meet at a barrier after each step. So a step costs that barrier in place of two launches, and no
// weight is read twice. It takes no tensor cores, which is why large layers are left to the plain kernel.
//
// A block owns UNITS units, and takes the samples SAMPLES at a time. Each warp multiplies one gate's weights
// for half of those units, with its lanes spread along the depth.
#include <cooperative_groups.h>

#include "kernels/cuda/recurrent.cuh"

constexpr unsigned UNITS = 8, SAMPLES = 8, WARP_UNITS = UNITS / 2;
static_assert(LSTM_GATES * UNITS / WARP_UNITS * WARP == BLOCK && SAMPLES * WARP_UNITS == WARP,
              "a sum for each lane");

// A lane holds DEPTH weights of each unit, so a layer may have up to DEPTH * WARP units.
constexpr unsigned SHALLOW = 8, DEEP = 16;

constexpr unsigned blocks_on_a_processor(unsigned depth) {
    return depth == SHALLOW ? 2 : 1;
}

#define PERSISTENT_KERNEL __global__ void __launch_bounds__(BLOCK, blocks_on_a_processor(DEPTH))

template <class L, unsigned DEPTH> struct WarpWeights {
    float at[WARP_UNITS][DEPTH];

    DEVICE static unsigned gate() {
        return threadIdx.x / WARP / 2;
    }

    // Going backward, a unit's weights are a column of the gate's matrix.
    DEVICE WarpWeights(const Recurrence &all, const float *weight, bool forward) {
        UNROLLED
        for (unsigned j = 0; j < WARP_UNITS; j++) {
            UNROLLED
            for (unsigned i = 0; i < DEPTH; i++) {
                const unsigned unit = blockIdx.x * UNITS + threadIdx.x / WARP % 2 * WARP_UNITS + j;
                const unsigned k = i * WARP + threadIdx.x % WARP;
                const unsigned index =
                    (gate() * all.units + (forward ? unit : k)) * all.units + (forward ? k : unit);
                const float value = unit < all.units && k < all.units ? weight[index] * all.kept(index) : 0;
                at[j][i] = float(typename L::Stored(value));
            }
        }
    }

    // With the rows of factors[N, stride] from `first_sample` on, and their columns from `start` on. Lane i
    // returns the sum for sample i / WARP_UNITS and unit i % WARP_UNITS.
    DEVICE float multiply(const Recurrence &all, const void *factors, unsigned stride, unsigned start,
                          unsigned first_sample) const {
        const unsigned lane = threadIdx.x % WARP;
        float sums[WARP] = {};
        UNROLLED
        for (unsigned sample = 0; sample < SAMPLES; sample++) {
            const unsigned row = min(first_sample + sample, all.samples - 1) * stride + start;
            UNROLLED
            for (unsigned i = 0; i < DEPTH; i++) {
                const float factor =
                    i * WARP + lane < all.units ? load_one<L>(factors, row + i * WARP + lane) : 0;
                for (unsigned j = 0; j < WARP_UNITS; j++)
                    sums[sample * WARP_UNITS + j] += factor * at[j][i];
            }
        }
        halve<WARP / 2>(sums, lane);
        return sums[0];
    }

    // Each exchange leaves a lane half as many sums, each over twice as many lanes: 31 shuffles for 32 sums.
    template <unsigned HALF> DEVICE static void halve(float (&sums)[WARP], unsigned lane) {
        const bool keeps_upper = lane & HALF;
        UNROLLED
        for (unsigned i = 0; i < HALF; i++) {
            const float kept = keeps_upper ? sums[i + HALF] : sums[i],
                        given = keeps_upper ? sums[i] : sums[i + HALF];
            sums[i] = kept + __shfl_xor_sync(WHOLE_WARP, given, HALF);
        }
        if constexpr (HALF > 1)
            halve<HALF / 2>(sums, lane);
    }
};

// The first threads of a block each have a cell of the samples in hand. The others get a place past the end.
DEVICE unsigned own_cell(const Recurrence &all, unsigned first_sample) {
    const unsigned sample = first_sample + threadIdx.x / UNITS,
                   unit = blockIdx.x * UNITS + threadIdx.x % UNITS;
    return threadIdx.x < SAMPLES * UNITS && sample < all.samples && unit < all.units
               ? sample * all.units + unit
               : all.cells();
}

// Hands the warps' sums to the threads that have the cells.
DEVICE void gather_gates(float own, float (&gates)[LSTM_GATES]) {
    __shared__ float sums[LSTM_GATES][2][WARP];
    __syncthreads(); // the samples before may still be reading
    sums[threadIdx.x / WARP / 2][threadIdx.x / WARP % 2][threadIdx.x % WARP] = own;
    __syncthreads();
    const unsigned sample = threadIdx.x / UNITS % SAMPLES, unit = threadIdx.x % UNITS;
    for (unsigned gate = 0; gate < LSTM_GATES; gate++)
        gates[gate] = sums[gate][unit / WARP_UNITS][sample * WARP_UNITS + unit % WARP_UNITS];
}

// Other blocks still read a step's factors while this one writes the next, so two buffers take turns.
DEVICE void *factors_of(const Recurrence &all, unsigned step) {
    return step % 2 ? all.products : all.factors;
}

template <class L, unsigned DEPTH>
PERSISTENT_KERNEL run_steps(Recurrence all, Forward with, const float *weight) {
    const WarpWeights<L, DEPTH> weights(all, weight, true);
    for (unsigned first = blockIdx.y * SAMPLES; first < all.samples; first += gridDim.y * SAMPLES)
        if (own_cell(all, first) < all.cells())
            start_cell<L>(all, with.carried, own_cell(all, first));
    for (unsigned step = 0; step < all.time; step++) {
        cooperative_groups::this_grid().sync();
        for (unsigned first = blockIdx.y * SAMPLES; first < all.samples; first += gridDim.y * SAMPLES) {
            float gates[LSTM_GATES];
            gather_gates(weights.multiply(all, factors_of(all, step), all.units, 0, first), gates);
            if (own_cell(all, first) < all.cells())
                update_lstm_cell<L>(all, with, own_cell(all, first), step, gates, factors_of(all, step),
                                    factors_of(all, step + 1));
        }
    }
}

template <class L, unsigned DEPTH>
PERSISTENT_KERNEL differentiate_steps(Recurrence all, Backward with, const float *weight) {
    const WarpWeights<L, DEPTH> weights(all, weight, false);
    for (unsigned step = all.time; step-- > 0;) {
        for (unsigned first = blockIdx.y * SAMPLES; first < all.samples; first += gridDim.y * SAMPLES) {
            float gates[LSTM_GATES] = {};
            if (step + 1 < all.time)
                gather_gates(weights.multiply(all, factors_of(all, step + 1), LSTM_GATES * all.units,
                                              weights.gate() * all.units, first),
                             gates);
            if (own_cell(all, first) < all.cells())
                differentiate_lstm_cell<L>(all, with, own_cell(all, first), step,
                                           gates[0] + gates[1] + gates[2] + gates[3], factors_of(all, step));
        }
        cooperative_groups::this_grid().sync();
    }
}

static unsigned depth_for(int64_t units) {
    return units <= SHALLOW * WARP ? SHALLOW : DEEP;
}

// A barrier across the grid needs all its blocks on the GPU at once. The height is 0 where they do not fit.
static dim3 grid_for(const Device *device, const Op *op) {
    const int64_t units = tensor_width(op->in[RECURRENT_WEIGHT]), across = divide_up(units, UNITS);
    const int64_t room = int64_t(cuda_processors(device)) * blocks_on_a_processor(depth_for(units));
    return dim3(unsigned(across),
                unsigned(min64(room / across, divide_up(op->in[0]->shape.dims[0], SAMPLES))));
}

template <class With>
static bool launch_together(const CudaCall *call, void (*kernel)(Recurrence, With, const float *),
                            const Recurrence &all, const With &with, const Operands *data) {
    cudaLaunchAttribute together = {};
    together.id = cudaLaunchAttributeCooperative;
    together.val.cooperative = 1;
    cudaLaunchConfig_t config = {};
    config.gridDim = grid_for(call->device, call->op);
    config.blockDim = dim3(BLOCK);
    config.stream = call->stream;
    config.attrs = &together;
    config.numAttrs = 1;
    return cuda_check(cudaLaunchKernelEx(&config, kernel, all, with, floats(data->in[RECURRENT_WEIGHT])),
                      "launch a kernel");
}

static bool forward(const CudaCall *call, const Operands *data) {
    const Recurrence all = recurrence_of(call, data);
    return with_type(call->op->in[RECURRENT_X]->dtype, [&](auto layout) {
        using L = decltype(layout);
        return launch_together(call,
                               depth_for(all.units) == SHALLOW ? run_steps<L, SHALLOW> : run_steps<L, DEEP>,
                               all, forward_of(data), data);
    });
}

static bool backward(const CudaCall *call, const Operands *data) {
    const Recurrence all = recurrence_of(call, data);
    const Backward with = backward_of(call, data);
    return with_type(call->op->in[RECURRENT_BACKWARD_DY]->dtype, [&](auto layout) {
        using L = decltype(layout);
        return launch_together(call,
                               depth_for(all.units) == SHALLOW ? differentiate_steps<L, SHALLOW>
                                                               : differentiate_steps<L, DEEP>,
                               all, with, data) &&
               recurrent_parameter_gradients(call, data, all, with.history);
    });
}

static int match(const Device *device, OpSpan rest) {
    return tensor_width(rest.ops->in[RECURRENT_WEIGHT]) <= int(DEEP * WARP) &&
           grid_for(device, rest.ops).y > 0;
}

const CudaKernel lstm_persistent_kernel = {"lstm", forward, recurrent_prepare, nullptr, "persistent", match};
const CudaKernel lstm_backward_persistent_kernel = {"lstm_backward", backward,     recurrent_prepare_backward,
                                                    nullptr,         "persistent", match};
