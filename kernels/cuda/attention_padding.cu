#include "kernels/cuda/attention_padding.h"

#include "kernels/cuda/launch.cuh"

KERNEL fill_lengths(int32_t *lengths, unsigned samples, int32_t time) {
    if (thread_number() < samples)
        lengths[thread_number()] = time;
}

bool attention_fill_lengths(const CudaCall *call, void *lengths) {
    const AttentionShape shape = attention_shape(call->op);
    return launch_each(call, fill_lengths, shape.samples, static_cast<int32_t *>(lengths),
                       unsigned(shape.samples), shape.time);
}

// A thread for each of the words in steps[N, time, words]. A head fills at least one, so there are enough
// threads for saved[N, heads, time] too.
KERNEL clear_padding(AttentionShape shape, const int32_t *lengths, uint4 *steps, unsigned words,
                     float *saved) {
    unsigned time = shape.time, heads = shape.heads;
    unsigned word = thread_number() % words, step = thread_number() / words % time;
    unsigned sample = thread_number() / words / time;
    if (sample >= unsigned(shape.samples) || step < unsigned(lengths[sample]))
        return;
    steps[thread_number()] = uint4{};
    if (saved && word < heads)
        saved[(sample * heads + word) * time + step] = 0;
}

bool attention_clear_padding(const CudaCall *call, const Operands *data) {
    const AttentionShape shape = attention_shape(call->op);
    const int64_t words = tensor_bytes(call->op->out[0]) / int64_t(sizeof(uint4));
    return launch_each(call, clear_padding, words, shape,
                       static_cast<const int32_t *>(data->in[ATTENTION_LENGTHS]),
                       static_cast<uint4 *>(data->out[0]), unsigned(words / shape.samples / shape.time),
                       floats(data->out[ATTENTION_SAVED]));
}
