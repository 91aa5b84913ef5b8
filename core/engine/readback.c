#include "core/engine/readback.h"

// 16-bit values arrive in the second half of the room, and widening them from the first on never overtakes
// one.
bool read_floats(Backend *backend, const Memory *memory, const Tensor *tensor, Range values, float *floats) {
    const int64_t size = dtype_bytes(tensor->dtype), count = values.end - values.begin;
    const char *device = (const char *)memory_address(memory, tensor) + values.begin * size;
    char *stored = (char *)(floats + count) - count * size;
    if (!backend->read(backend, stored, device, count * size))
        return false;
    if (dtype_is_half(tensor->dtype))
        numbers_to_floats(float_type_of(tensor), stored, floats, count);
    return true;
}

void *read_samples(Pool *pool, Backend *backend, const Memory *memory, const Tensor *tensor, Range samples) {
    const int64_t each = tensor_count(tensor) / tensor->shape.dims[0];
    const Range values = {samples.begin * each, samples.end * each};
    float *host = POOL_NEW(pool, float, values.end - values.begin);
    return host && read_floats(backend, memory, tensor, values, host) ? host : NULL;
}
