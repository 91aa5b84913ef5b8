// A thread takes one pair of features of one step through every head, so each angle is worked out once. A
// head of odd size is never turned, and its middle feature is paired with itself.
#include "kernels/cuda/launch.cuh"

template <class L, bool FORWARD>
KERNEL spread(RotaryAttributes rotary, const StepValues *step, unsigned rows, unsigned time, const void *from,
              void *to) {
    const unsigned size = rotary.head_size, pairs = (size + 1) / 2,
                   x_heads = rotary.heads + 2 * rotary.key_heads;
    const unsigned row = thread_number() / pairs, pair = thread_number() % pairs, apart = size / 2;
    if (row >= rows)
        return;
    // Unlike sin and cos, sinpi needs no local memory.
    const double half_turns = rotary_angle(&rotary, int(row % time) + step->position, int(pair)) * M_1_PI;
    const float cosine = float(sinpi(half_turns + 0.5)),
                sine = float(sinpi(FORWARD ? half_turns : -half_turns));
    const unsigned low_at = pair < apart ? pair : size - 1, high_at = pair < apart ? pair + apart : size - 1;
    for (unsigned head = 0; head < x_heads; head++) {
        const Range copies = rotary_copies(&rotary, int(head));
        const unsigned in_x = (row * x_heads + head) * size,
                       in_y = (row * 3 * rotary.heads + unsigned(copies.begin)) * size,
                       count = unsigned(copies.end - copies.begin);
        float low = 0, high = 0;
        for (unsigned copy = 0; copy < (FORWARD ? 1 : count); copy++) {
            low += load_one<L>(from, (FORWARD ? in_x : in_y + copy * size) + low_at);
            high += load_one<L>(from, (FORWARD ? in_x : in_y + copy * size) + high_at);
        }
        const bool turns = rotary.base > 0 && head < unsigned(rotary.heads + rotary.key_heads);
        for (unsigned copy = 0; copy < (FORWARD ? count : 1); copy++) {
            const unsigned start = FORWARD ? in_y + copy * size : in_x;
            store_one<L>(to, start + low_at, turns ? low * cosine - high * sine : low);
            store_one<L>(to, start + high_at, turns ? high * cosine + low * sine : high);
        }
    }
}

template <bool FORWARD> static bool run(const CudaCall *call, const Operands *data) {
    const RotaryAttributes &rotary = attributes_of<RotaryAttributes>(call);
    const Tensor *x = call->op->in[0];
    return with_type(x->dtype, [&](auto layout) {
        return launch_each(call, spread<decltype(layout), FORWARD>,
                           tensor_rows(x) * ((rotary.head_size + 1) / 2), rotary, data->step,
                           unsigned(tensor_rows(x)), unsigned(x->shape.dims[1]), data->in[0], data->out[0]);
    });
}

const CudaKernel rotary_kernel = {"rotary", run<true>};
const CudaKernel rotary_backward_kernel = {"rotary_backward", run<false>};
