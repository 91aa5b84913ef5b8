// Between F32 and 16 bits, and to and from padded copies.
#include "kernels/cuda/launch.cuh"

template <class From, class To> KERNEL convert(const void *from, void *to, unsigned count, bool accumulate) {
    unsigned at = thread_number() * From::lanes;
    if (at >= count)
        return;
    Floats<From> values = load<From>(from, at);
    if (accumulate) {
        Floats<To> earlier = load<To>(to, at);
        for (unsigned i = 0; i < From::lanes; i++)
            values.lane[i] += earlier.lane[i];
    }
    store<To>(to, at, values);
}

struct Extent {
    unsigned rows, width;
};

template <class From, class To>
KERNEL resize(const void *from, Extent source, void *to, Extent result, bool accumulate) {
    const unsigned at = thread_number() * To::lanes, row = at / result.width, column = at % result.width;
    if (row >= result.rows)
        return;
    Floats<To> values = accumulate ? load<To>(to, at) : Floats<To>{};
    for (unsigned i = 0; i < To::lanes; i++)
        if (row < source.rows && column + i < source.width)
            values.lane[i] += load_one<From>(from, row * source.width + column + i);
    store<To>(to, at, values);
}

static Extent extent_of(const Tensor *tensor) {
    return {unsigned(tensor_rows(tensor)), unsigned(tensor_width(tensor))};
}

static bool resize_any(const CudaCall *call, const void *from, const Tensor *from_like, void *to,
                       const Tensor *to_like, bool accumulate) {
    return with_type(from_like->dtype, [&](auto source) {
        using From = decltype(source);
        const auto launch_as = [&](auto result) {
            using To = decltype(result);
            return launch_each(call, resize<From, To>, tensor_count(to_like) / To::lanes, from,
                               extent_of(from_like), to, extent_of(to_like), accumulate);
        };
        using T = typename From::Stored;
        return to_like->dtype != from_like->dtype ? launch_as(Layout<float, 1>{})
               : has_wide_rows(to_like)           ? launch_as(Layout<T, sizeof(uint4) / sizeof(T)>{})
                                                  : launch_as(source);
    });
}

// The types are the same, or one is F32. A copy of another size may only widen.
bool cuda_convert(const CudaCall *call, const void *from, const Tensor *from_like, void *to,
                  const Tensor *to_like, bool accumulate) {
    const int64_t count = tensor_count(to_like);
    if (count != tensor_count(from_like) ||
        (from_like->dtype == to_like->dtype && dtype_is_half(to_like->dtype)))
        return resize_any(call, from, from_like, to, to_like, accumulate);
    const bool narrows = dtype_is_half(to_like->dtype);
    return with_layout(narrows ? to_like->dtype : from_like->dtype, count, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, narrows ? convert<Wide<L>, L> : convert<L, Wide<L>>, count / L::lanes, from,
                           to, unsigned(count), accumulate);
    });
}
