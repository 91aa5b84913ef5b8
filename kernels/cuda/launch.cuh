// Launching kernels, and moving values 16 bytes at a time. Kernels compute in float whatever they store.
// A tensor has under 2^31 elements, so indices are 32 bits wide, which a GPU divides far faster.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <string.h>
#include <type_traits>

#include "kernels/cuda/kernel.h"

constexpr unsigned BLOCK = 256, WARP = 32, WHOLE_WARP = 0xffffffff;

// Four blocks at a time leave a thread 64 registers. Left to itself, ptxas spills to stay at 32.
#define KERNEL __global__ void __launch_bounds__(BLOCK, 4)
#define DEVICE __device__ __forceinline__

// Short loops unroll by themselves. A long one that did not would push its array out of the registers.
#ifdef __CUDACC__
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED
#endif

template <class... Parameters, class... Arguments>
bool launch(const CudaCall *call, void (*kernel)(Parameters...), dim3 grid, dim3 block,
            Arguments... arguments) {
    cudaLaunchConfig_t config = {};
    config.gridDim = grid;
    config.blockDim = block;
    config.stream = call->stream;
    return cuda_check(cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel");
}

// One thread for each of `threads` items, and some to spare in the last block.
template <class... Parameters, class... Arguments>
bool launch_each(const CudaCall *call, void (*kernel)(Parameters...), int64_t threads,
                 Arguments... arguments) {
    return launch(call, kernel, dim3(unsigned(divide_up(threads, BLOCK))), dim3(BLOCK), arguments...);
}

DEVICE unsigned thread_number() {
    return blockIdx.x * BLOCK + threadIdx.x;
}

// For a reduction in one launch: each of `blocks` stores its part and calls this, and the last to do so adds
// them up, with __ldcg. Which block that is changes nothing, since it takes the parts in a fixed order. The
// ticket ends as zero again.
DEVICE bool is_last_block(unsigned *ticket, unsigned blocks) {
    __shared__ bool is_last;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0 && threadIdx.y == 0)
        is_last = atomicInc(ticket, blocks - 1) == blocks - 1;
    __syncthreads();
    __threadfence();
    return is_last;
}

inline bool is_candidate(const CudaCall *call) {
    return call->kernel->name != nullptr;
}

// How a thread takes its values: `lanes` neighbours of type `Stored` at once.
template <class T, unsigned N> struct Layout {
    using Stored = T;
    static constexpr unsigned lanes = N;
};

template <class Function> bool with_type(DType dtype, Function function) {
    return dtype == DTYPE_BF16  ? function(Layout<__nv_bfloat16, 1>{})
           : dtype == DTYPE_F16 ? function(Layout<__half, 1>{})
                                : function(Layout<float, 1>{});
}

inline unsigned lanes_for(DType dtype, int64_t run) {
    unsigned lanes = unsigned(sizeof(uint4)) / unsigned(dtype_bytes(dtype));
    return run % lanes == 0 ? lanes : 1;
}

// Calls `function` with the 16-byte Layout where that divides `run`, and with single values otherwise.
template <class Function> bool with_layout(DType dtype, int64_t run, Function function) {
    return with_type(dtype, [&](auto single) {
        using T = typename decltype(single)::Stored;
        return lanes_for(dtype, run) > 1 ? function(Layout<T, sizeof(uint4) / sizeof(T)>{})
                                         : function(single);
    });
}

// For candidates, which take only rows that `has_wide_rows`, and so need no code for single values.
template <class Function> bool with_wide_layout(DType dtype, Function function) {
    return with_type(dtype, [&](auto single) {
        using T = typename decltype(single)::Stored;
        return function(Layout<T, sizeof(uint4) / sizeof(T)>{});
    });
}

inline bool has_wide_rows(const Tensor *tensor) {
    return lanes_for(tensor->dtype, tensor_width(tensor)) > 1;
}

// The widest access that values of this size allow.
template <size_t BYTES>
using Word = std::conditional_t<BYTES % sizeof(uint4) == 0, uint4,
                                std::conditional_t<BYTES == sizeof(uint2), uint2, unsigned>>;

template <class T, unsigned N> struct Values { T lane[N]; };

template <class T, unsigned N> DEVICE Values<T, N> load_raw(const void *array, unsigned at) {
    const T *from = static_cast<const T *>(array) + at;
    Values<T, N> values;
    if constexpr (N == 1) {
        values.lane[0] = *from;
    } else {
        using W = Word<sizeof values>;
        W words[sizeof values / sizeof(W)];
        for (unsigned i = 0; i < sizeof values / sizeof(W); i++)
            words[i] = reinterpret_cast<const W *>(from)[i];
        memcpy(static_cast<void *>(&values), words, sizeof values);
    }
    return values;
}

template <class T, unsigned N> DEVICE void store_raw(void *array, unsigned at, const Values<T, N> &values) {
    T *to = static_cast<T *>(array) + at;
    if constexpr (N == 1) {
        *to = values.lane[0];
    } else {
        using W = Word<sizeof values>;
        W words[sizeof values / sizeof(W)];
        memcpy(words, &values, sizeof values);
        for (unsigned i = 0; i < sizeof values / sizeof(W); i++)
            reinterpret_cast<W *>(to)[i] = words[i];
    }
}

template <class L> using Floats = Values<float, L::lanes>;

// The Layout of a float array that goes with values of Layout L.
template <class L> using Wide = Layout<float, L::lanes>;

template <class L> DEVICE Floats<L> load(const void *array, unsigned at) {
    auto stored = load_raw<typename L::Stored, L::lanes>(array, at);
    Floats<L> values;
    for (unsigned i = 0; i < L::lanes; i++)
        values.lane[i] = float(stored.lane[i]);
    return values;
}

template <class L> DEVICE void store(void *array, unsigned at, const Floats<L> &values) {
    Values<typename L::Stored, L::lanes> stored;
    for (unsigned i = 0; i < L::lanes; i++)
        stored.lane[i] = typename L::Stored(values.lane[i]);
    store_raw(array, at, stored);
}

// What storing the values and loading them again would give. A kernel that keeps a result in registers goes
// on with these, and so computes what two kernels would.
template <class L> DEVICE Floats<L> as_stored(Floats<L> values) {
    for (float &value : values.lane)
        value = float(typename L::Stored(value));
    return values;
}

template <class L> DEVICE float load_one(const void *array, unsigned at) {
    return float(static_cast<const typename L::Stored *>(array)[at]);
}

template <class L> DEVICE void store_one(void *array, unsigned at, float value) {
    static_cast<typename L::Stored *>(array)[at] = typename L::Stored(value);
}

template <class T> const T &attributes_of(const CudaCall *call) {
    return *static_cast<const T *>(call->op->attributes);
}

inline float *floats(void *operand) {
    return static_cast<float *>(operand);
}
