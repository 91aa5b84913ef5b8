// Dense layers through cuBLAS.
#include "kernels/cuda/device.h"
#include "kernels/cuda/product.h"

static cudaDataType data_type(DType dtype) {
    return dtype == DTYPE_BF16 ? CUDA_R_16BF : dtype == DTYPE_F16 ? CUDA_R_16F : CUDA_R_32F;
}

// cuBLAS is column-major, and so sees each matrix transposed: it is asked for c^T = b^T * a^T.
bool cuda_multiply(const CudaCall *call, Product p) {
    const Device *device = call->device;
    const float one = 1, beta = p.accumulate ? 1 : 0;
    cudaDataType input = data_type(p.input_dtype);
    cublasComputeType_t compute =
        device->backend.precision == PRECISION_TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    return blas_check(cublasGemmEx(device->blas, p.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                                   p.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, p.columns, p.rows, p.depth,
                                   &one, p.b.values, input, p.b.stride, p.a.values, input, p.a.stride, &beta,
                                   p.c, data_type(p.output_dtype), p.columns, compute, CUBLAS_GEMM_DEFAULT),
                      "multiply");
}

static int64_t staged_bytes(const Tensor *weight, DType dtype) {
    return dtype_is_half(dtype) ? tensor_count(weight) * dtype_bytes(dtype) : 0;
}

// The weights in the activations' type: themselves, or a copy in the workspace.
static const void *weights_as(const CudaCall *call, const Operands *data, int slot) {
    DType dtype = call->op->in[0]->dtype;
    if (!dtype_is_half(dtype))
        return data->in[slot];
    return cuda_stage(call, data->in[slot], data->workspace, dtype, tensor_count(call->op->in[slot]))
               ? data->workspace
               : NULL;
}

static bool prepare_forward(CudaCall *call) {
    call->algorithm = "cuBLAS";
    call->workspace_bytes = staged_bytes(call->op->in[LINEAR_WEIGHT], call->op->in[LINEAR_X]->dtype);
    return true;
}

static bool forward(const CudaCall *call, const Operands *data) {
    const Tensor *x = call->op->in[LINEAR_X];
    int features = tensor_width(x);
    const void *weights = weights_as(call, data, LINEAR_WEIGHT);
    Product product = {(int)tensor_rows(x),
                       tensor_width(call->op->out[0]),
                       features,
                       {data->in[LINEAR_X], features, false},
                       {weights, features, true},
                       data->out[0],
                       x->dtype,
                       x->dtype};
    return weights && cuda_multiply(call, product) && cuda_finish(call, data, data->in[LINEAR_BIAS]);
}

const CudaKernel dense_kernel = {"dense", forward, prepare_forward};

static bool prepare_backward(CudaCall *call) {
    const Op *op = call->op;
    int64_t weight_bytes =
        op->out[LINEAR_X] ? staged_bytes(op->in[LINEAR_BACKWARD_WEIGHT], op->in[LINEAR_BACKWARD_DY]->dtype)
                          : 0;
    call->algorithm = "cuBLAS";
    call->workspace_bytes = max64(weight_bytes, cuda_bias_gradient_bytes(op));
    return true;
}

static bool backward(const CudaCall *call, const Operands *data) {
    const Tensor *dy = call->op->in[LINEAR_BACKWARD_DY];
    int rows = (int)tensor_rows(dy), units = tensor_width(dy),
        features = tensor_width(call->op->in[LINEAR_BACKWARD_X]);
    Product to_weight = {units,
                         features,
                         rows,
                         {data->in[LINEAR_BACKWARD_DY], units, true},
                         {data->in[LINEAR_BACKWARD_X], features, false},
                         data->out[LINEAR_WEIGHT],
                         dy->dtype,
                         DTYPE_F32,
                         call->op->accumulate};
    if (!cuda_bias_gradient(call, data) || (data->out[LINEAR_WEIGHT] && !cuda_multiply(call, to_weight)))
        return false;
    if (!data->out[LINEAR_X])
        return true;
    const void *weights = weights_as(call, data, LINEAR_BACKWARD_WEIGHT);
    Product to_x = {rows,
                    features,
                    units,
                    {data->in[LINEAR_BACKWARD_DY], units, false},
                    {weights, features, false},
                    data->out[LINEAR_X],
                    dy->dtype,
                    dy->dtype};
    return weights && cuda_multiply(call, to_x) && cuda_finish(call, data, NULL);
}

const CudaKernel dense_backward_kernel = {"dense_backward", backward, prepare_backward};
