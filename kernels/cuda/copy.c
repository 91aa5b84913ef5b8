#include "kernels/cuda/device.h"

static bool run(const CudaCall *call, const Operands *data) {
    return cuda_check(cudaMemcpyAsync(data->out[0], data->in[0], (size_t)tensor_bytes(call->op->in[0]),
                                      cudaMemcpyDeviceToDevice, call->stream),
                      "copy a tensor");
}

const CudaKernel copy_kernel = {"copy", run};
