// The CUDA language for a host compiler. The toolkit's own headers already define __global__, __device__,
// __host__, __forceinline__, the vector types and the 16-bit floats.
#pragma once

#include "cudasim_kernel.h"

#include <math.h>
#include <string.h>
#include <type_traits>
#include <utility>
#include <vector_functions.h>

// Blocks run one after another, so they can share one copy.
#undef __shared__
#define __shared__ static
#define __launch_bounds__(...)

static const uint3 &threadIdx = cudasim_place.thread;
static const uint3 &blockIdx = cudasim_place.block;
static const uint3 &blockDim = cudasim_place.block_size;
static const uint3 &gridDim = cudasim_place.grid_size;
constexpr int warpSize = 32;

namespace cudasim {

template <typename To, typename From> To same_bits(From value) {
    To result{};
    memcpy(static_cast<void *>(&result), &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return result;
}

inline int lane() {
    return static_cast<int>((threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % warpSize);
}

template <typename T> T exchange(unsigned mask, T value, int source_lane) {
    static_assert(sizeof(T) <= sizeof(uint64_t), "a shuffle moves at most 8 bytes");
    return same_bits<T>(cudasim_exchange(mask, same_bits<uint64_t>(value), source_lane));
}

template <typename... Parameters> struct Launcher {
    using Kernel = void(Parameters...);

    template <typename Bound> static void invoke(CudasimKernel *kernel, const void *bound) {
        (*static_cast<const Bound *>(bound))(reinterpret_cast<Kernel *>(kernel));
    }

    // The closure is only a struct of the arguments, which the library copies byte for byte.
    static cudaError_t launch(const cudaLaunchConfig_t *config, Kernel *kernel, Parameters... arguments) {
        auto bound = [=](Kernel *target) { target(arguments...); };
        return cudasim_launch(config, invoke<decltype(bound)>, reinterpret_cast<CudasimKernel *>(kernel),
                              &bound, sizeof bound);
    }
};

} // namespace cudasim

template <typename... Parameters, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                               Arguments &&...arguments) {
    static_assert((std::is_trivially_copy_constructible_v<Parameters> && ...), "arguments travel as bytes");
    static_assert(!(std::is_reference_v<Parameters> || ...), "a reference would point into the host");
    return cudasim::Launcher<Parameters...>::launch(config, kernel, std::forward<Arguments>(arguments)...);
}

inline void __syncthreads(const char *file = __builtin_FILE(), int line = __builtin_LINE()) {
    cudasim_barrier(file, line);
}

inline void __syncwarp(unsigned mask = 0xffffffff) {
    cudasim_exchange(mask, 0, cudasim::lane());
}

// A lane may read from earlier groups of `width` lanes, but gets its own value in place of a later one's.
template <typename T> T __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = warpSize) {
    int lane = cudasim::lane(), source = lane ^ (lane_mask & (warpSize - 1));
    return cudasim::exchange(mask, value, source / width > lane / width ? lane : source);
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
    unsigned votes = predicate ? 1U << cudasim::lane() : 0;
    for (int apart = 1; apart < warpSize; apart *= 2)
        votes |= __shfl_xor_sync(mask, votes, apart);
    return votes;
}

inline int __ffs(int bits) {
    return __builtin_ffs(bits);
}

template <typename T> T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
    int lane = cudasim::lane(), source = lane + static_cast<int>(delta % warpSize);
    return cudasim::exchange(mask, value, source / width > lane / width ? lane : source);
}

template <typename T> T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
    return cudasim::exchange(mask, value, cudasim::lane() / width * width + (source & (width - 1)));
}

// Threads change places only at barriers and shuffles. Floats are left out: their sums would not repeat.
template <typename T> T atomicAdd(T *address, std::common_type_t<T> value) {
    static_assert(std::is_integral_v<T>, "only integer atomics are simulated");
    return std::exchange(*address, *address + value);
}

template <typename T> T atomicMax(T *address, std::common_type_t<T> value) {
    static_assert(std::is_integral_v<T>, "only integer atomics are simulated");
    return std::exchange(*address, *address < value ? value : *address);
}

inline unsigned atomicInc(unsigned *address, unsigned limit) {
    return std::exchange(*address, *address >= limit ? 0 : *address + 1);
}

// There are no caches, so every write is seen at once.
inline void __threadfence() {
}

template <typename T> T __ldg(const T *address) {
    return *address;
}

template <typename T> T __ldcg(const T *address) {
    return *address;
}

// Seconds pass between two readings, so that a kernel which spins to let time go by ends at once.
inline long long clock64() {
    static unsigned long long cycles;
    return static_cast<long long>(cycles += 1ULL << 34);
}

// As on the device, floats ignore a NaN, and mixed integers follow the usual conversions.
template <typename A, typename B, typename T = decltype(A() + B())> T min(A a, B b) {
    if constexpr (std::is_floating_point_v<T>)
        return fmin(T(a), T(b));
    else
        return T(b) < T(a) ? T(b) : T(a);
}

template <typename A, typename B, typename T = decltype(A() + B())> T max(A a, B b) {
    if constexpr (std::is_floating_point_v<T>)
        return fmax(T(a), T(b));
    else
        return T(a) < T(b) ? T(b) : T(a);
}

// A macro, because only some C libraries declare it.
#define sinpi(x) sin(M_PI *double(x))

// C23 added these two to the C library.
#if !defined(__GLIBC__) || __GLIBC__ * 100 + __GLIBC_MINOR__ < 242
inline float rsqrtf(float x) {
    return 1 / sqrtf(x);
}

inline double rsqrt(double x) {
    return 1 / sqrt(x);
}
#endif

// Macros, because glibc declares these names without defining them.
#define __expf(x) expf(x)
#define __logf(x) logf(x)

inline float __fdividef(float a, float b) {
    return a / b;
}

inline unsigned __umulhi(unsigned a, unsigned b) {
    return static_cast<unsigned>(uint64_t{a} * b >> 32);
}

inline unsigned __float_as_uint(float x) {
    return cudasim::same_bits<unsigned>(x);
}

inline float __uint_as_float(unsigned bits) {
    return cudasim::same_bits<float>(bits);
}
