#include "kernels/cuda/epilogue.cuh"

// a[samples, places, width] and b[samples, width]. Equal shapes are one sample with one place.
struct Factors {
    unsigned samples, places, width;

    __host__ __device__ unsigned count() const {
        return samples * places * width;
    }
};

static Factors factors_of(const Tensor *a, const Tensor *b) {
    unsigned places = unsigned(multiply_places(a, b));
    return places == 1 ? Factors{1, 1, unsigned(tensor_count(a))}
                       : Factors{unsigned(tensor_rows(b)), places, unsigned(tensor_width(b))};
}

template <class L> KERNEL multiply_values(Factors factors, const void *a, const void *b, Epilogue epilogue) {
    unsigned at = thread_number() * L::lanes;
    if (at >= factors.count())
        return;
    Floats<L> values = load<L>(a, at);
    Floats<L> others = load<L>(b, at / (factors.places * factors.width) * factors.width + at % factors.width);
    for (unsigned i = 0; i < L::lanes; i++)
        values.lane[i] *= others.lane[i];
    epilogue_store<L>(epilogue, at, values);
}

static bool multiply(const CudaCall *call, Factors factors, const void *a, const void *b, Epilogue epilogue) {
    return with_layout(call->op->in[0]->dtype, factors.width, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, multiply_values<L>, factors.count() / L::lanes, factors, a, b, epilogue);
    });
}

static bool forward(const CudaCall *call, const Operands *data) {
    return multiply(call, factors_of(call->op->in[0], call->op->in[1]), data->in[0], data->in[1],
                    epilogue_of(call, data));
}

const CudaKernel multiply_kernel = {"multiply", forward};

constexpr unsigned ACROSS = 8, DOWN = BLOCK / ACROSS;

// A block takes ACROSS Layouts' worth of `db`, and the rest of it runs down the places.
template <class L> KERNEL sum_over_places(Factors factors, const void *dy, const void *a, void *db) {
    __shared__ float tile[DOWN][ACROSS * L::lanes];
    unsigned to = (blockIdx.x * ACROSS + threadIdx.x) * L::lanes;
    unsigned start = to / factors.width * factors.places * factors.width + to % factors.width;
    bool inside = to < factors.samples * factors.width;
    Floats<L> sums = {};
    for (unsigned place = threadIdx.y; inside && place < factors.places; place += DOWN) {
        Floats<L> slopes = load<L>(dy, start + place * factors.width),
                  values = load<L>(a, start + place * factors.width);
        for (unsigned i = 0; i < L::lanes; i++)
            sums.lane[i] += slopes.lane[i] * values.lane[i];
    }
    for (unsigned i = 0; i < L::lanes; i++)
        tile[threadIdx.y][threadIdx.x * L::lanes + i] = sums.lane[i];
    __syncthreads();
    if (threadIdx.y > 0 || !inside)
        return;
    for (unsigned line = 1; line < DOWN; line++)
        for (unsigned i = 0; i < L::lanes; i++)
            sums.lane[i] += tile[line][threadIdx.x * L::lanes + i];
    store<L>(db, to, sums);
}

static bool second_gradient(const CudaCall *call, Factors factors, const void *dy, const void *a, void *db) {
    if (factors.places == 1)
        return multiply(call, factors, dy, a, Epilogue{db});
    return with_layout(call->op->in[0]->dtype, factors.width, [&](auto layout) {
        using L = decltype(layout);
        unsigned blocks = unsigned(divide_up(factors.samples * factors.width / L::lanes, ACROSS));
        return launch(call, sum_over_places<L>, dim3(blocks), dim3(ACROSS, DOWN), factors, dy, a, db);
    });
}

// The first gradient goes last, because it may overwrite dy.
static bool backward(const CudaCall *call, const Operands *data) {
    Factors factors = factors_of(call->op->in[MULTIPLY_BACKWARD_A], call->op->in[MULTIPLY_BACKWARD_B]);
    const void *dy = data->in[MULTIPLY_BACKWARD_DY];
    return (!data->out[1] ||
            second_gradient(call, factors, dy, data->in[MULTIPLY_BACKWARD_A], data->out[1])) &&
           (!data->out[0] ||
            multiply(call, factors, dy, data->in[MULTIPLY_BACKWARD_B], epilogue_of(call, data)));
}

const CudaKernel multiply_backward_kernel = {"multiply_backward", backward};
