// What the CUDA backend asks of a kernel. Both C and CUDA C++ include this.
//
// `run` only queues work on the call's stream. It is recorded once and then replayed, so it may not
// allocate, wait, or read anything that changes between steps: that is what StepValues is for.
#pragma once

#include <cuda_runtime_api.h>
#include <math.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "core/graph/backend.h"
#include "core/ops/attention.h"
#include "core/ops/average.h"
#include "core/ops/batch_norm.h"
#include "core/ops/concat.h"
#include "core/ops/conv_transpose.h"
#include "core/ops/dropout.h"
#include "core/ops/embedding.h"
#include "core/ops/input.h"
#include "core/ops/layer_norm.h"
#include "core/ops/loss.h"
#include "core/ops/lstm.h"
#include "core/ops/multiply.h"
#include "core/ops/pooling.h"
#include "core/ops/position_embedding.h"
#include "core/ops/sequence_pooling.h"
#include "core/ops/softmax.h"
#include "core/ops/upsample.h"

typedef struct {
    const Op *op;
    struct Device *device;
    cudaStream_t stream;
    const struct CudaKernel *kernel;

    // Set by the kernel.
    void *plan;
    const char *algorithm;
    int64_t workspace_bytes;
} CudaCall;

typedef struct CudaKernel {
    const char *op; // by name, because the op types live in the program
    bool (*run)(const CudaCall *call, const Operands *data);
    bool (*prepare)(CudaCall *call); // may be NULL
    void (*discard)(CudaCall *call); // may be NULL
} CudaKernel;

#define REGISTER(name) extern const CudaKernel name;
#include "generated/CudaKernel.h"
#undef REGISTER

// Fails with "CUDA could not ACTION: ..." unless the status is success.
bool cuda_check(cudaError_t status, const char *action);

// Reserves bytes in the call's workspace, aligned for any library, and returns their offset.
static inline int64_t workspace_reserve(CudaCall *call, int64_t bytes) {
    int64_t offset = call->workspace_bytes;
    call->workspace_bytes += round_up(bytes, 256);
    return offset;
}

// The kernels that go around a library's products.

// Adds `bias`, which may be NULL, to the out[0] that a library wrote, and applies the op's epilogue.
bool cuda_finish(const CudaCall *call, const Operands *data, const float *bias);

// Copies parameters to an aligned array of `dtype`, and gradients back from one.
bool cuda_stage(const CudaCall *call, const float *parameters, void *staged, DType dtype, int64_t count);
bool cuda_unstage(const CudaCall *call, const void *staged, DType dtype, float *gradients, int64_t count,
                  bool accumulate);

// The bias gradient of a backward op with the slots of dense. It uses the start of the workspace.
int64_t cuda_bias_gradient_bytes(const Op *op);
bool cuda_bias_gradient(const CudaCall *call, const Operands *data);

#ifdef __cplusplus
}
#endif
