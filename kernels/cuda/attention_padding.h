// The kernels that go around cuDNN's attention.
#pragma once

#include "kernels/cuda/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

// Writes lengths[N] that leave no padding.
bool attention_fill_lengths(const CudaCall *call, void *lengths);

// Zeroes the padded steps of the op's results: y and saved, or dqkv.
bool attention_clear_padding(const CudaCall *call, const Operands *data);

#ifdef __cplusplus
}
#endif
