// The kernels behind probe.c. They take tensors of any type.
#include "kernels/cuda/launch.cuh"

constexpr int64_t MOST_BLOCKS = 1024, VALUES_FOR_A_THREAD = 16;

template <class... Parameters, class... Arguments>
static bool launch_strided(const CudaCall *call, void (*kernel)(Parameters...), const Tensor *tensor,
                           Arguments... arguments) {
    const int64_t count = tensor_count(tensor);
    return launch(call, kernel,
                  dim3(unsigned(min64(divide_up(count, BLOCK * VALUES_FOR_A_THREAD), MOST_BLOCKS))),
                  dim3(BLOCK), unsigned(count), arguments...);
}

template <class Function> static bool with_any_type(DType dtype, Function function) {
    return dtype == DTYPE_U8    ? function(Layout<uint8_t, 1>{})
           : dtype == DTYPE_I32 ? function(Layout<int32_t, 1>{})
           : dtype == DTYPE_I64 ? function(Layout<int64_t, 1>{})
           : dtype == DTYPE_F64 ? function(Layout<double, 1>{})
                                : with_type(dtype, function);
}

// Integers are cut down, so `highest` keeps a sum that rounds up from leaving the domain.
template <class L>
KERNEL fill(unsigned count, void *values, float low, float width, float highest, uint64_t first) {
    for (unsigned at = thread_number(); at < count; at += gridDim.x * BLOCK) {
        float unit = float(unsigned(random_bits(0, first + at) >> 40)) * 0x1p-24F;
        store_one<L>(values, at, fminf(low + width * unit, highest));
    }
}

bool cuda_fill(const CudaCall *call, void *values, const Tensor *tensor, Interval domain, int64_t first) {
    return with_any_type(tensor->dtype, [&](auto layout) {
        return launch_strided(call, fill<decltype(layout)>, tensor, values, float(domain.low),
                              float(domain.high - domain.low),
                              nextafterf(float(domain.high), float(domain.low)), uint64_t(first));
    });
}

// Sizes are ordered as their bits are, and those of a NaN lie above infinity's.
DEVICE unsigned size_bits(float value) {
    return min(__float_as_uint(fabsf(value)), __float_as_uint(INFINITY));
}

template <class T> DEVICE uint64_t bits_of(T value) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    return bits;
}

// Integer sums and maxima come out the same in any order.
template <class L>
KERNEL compare(unsigned count, const void *values, const void *expected, Comparison *result) {
    using T = typename L::Stored;
    unsigned long long digest = 0, differences = 0;
    unsigned error = 0, largest = 0;
    for (unsigned at = thread_number(); at < count; at += gridDim.x * BLOCK) {
        const T found = static_cast<const T *>(values)[at], wanted = static_cast<const T *>(expected)[at];
        digest += random_bits(random_bits(bits_of(found), 0), at);
        differences += bits_of(found) != bits_of(wanted);
        error = max(error, size_bits(float(found) - float(wanted)));
        largest = max(largest, size_bits(float(wanted)));
    }
    if (thread_number() >= count)
        return;
    atomicAdd(reinterpret_cast<unsigned long long *>(&result->digest), digest);
    atomicAdd(reinterpret_cast<unsigned long long *>(&result->differences), differences);
    atomicMax(reinterpret_cast<unsigned *>(&result->error), error);
    atomicMax(reinterpret_cast<unsigned *>(&result->largest), largest);
}

bool cuda_compare(const CudaCall *call, const void *values, const void *expected, const Tensor *tensor,
                  Comparison *zeroed) {
    return with_any_type(tensor->dtype, [&](auto layout) {
        return launch_strided(call, compare<decltype(layout)>, tensor, values, expected, zeroed);
    });
}

static KERNEL hold(long long cycles) {
    for (const long long start = clock64(); clock64() - start < cycles;)
        continue;
}

bool cuda_hold(const CudaCall *call, double seconds) {
    constexpr double CYCLES_IN_A_SECOND = 2e9; // a slower GPU only waits longer
    return launch(call, hold, dim3(1), dim3(1), static_cast<long long>(seconds * CYCLES_IN_A_SECOND));
}
