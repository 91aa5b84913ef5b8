// One product of a dense layer, through cuBLAS.
#include "kernels/cuda/device.h"
#include "kernels/cuda/product.h"

// cuBLAS is column-major, and so sees each matrix transposed: it is asked for c^T = b^T * a^T.
bool cuda_multiply(const CudaCall *call, Product p) {
    const float one = 1, beta = p.accumulate ? 1 : 0;
    cudaDataType input = cuda_data_type(p.input_dtype);
    return blas_check(cublasGemmEx(call->branch->blas, p.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                                   p.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, p.columns, p.rows, p.depth,
                                   &one, p.b.values, input, p.b.stride, p.a.values, input, p.a.stride, &beta,
                                   p.c, cuda_data_type(p.output_dtype), p.columns, blas_compute_type(call),
                                   CUBLAS_GEMM_DEFAULT),
                      "multiply");
}

Product dense_product(const Op *op, const Operands *data) {
    const Operands none = {0};
    data = data ? data : &none;
    const bool forward = op->type->gradient;
    const Tensor *weight = forward ? op->in[LINEAR_WEIGHT] : linear_backward_weight(op);
    const int rows = (int)tensor_rows(op->in[0]), units = (int)tensor_rows(weight),
              features = tensor_width(weight);
    const DType dtype = op->in[0]->dtype;
    if (forward)
        return (Product){.rows = rows,
                         .columns = units,
                         .depth = features,
                         .a = {data->in[LINEAR_X], features, false},
                         .b = {data->in[LINEAR_WEIGHT], features, true},
                         .c = data->out[0],
                         .input_dtype = dtype,
                         .output_dtype = dtype};
    if (op->out[LINEAR_X])
        return (Product){.rows = rows,
                         .columns = features,
                         .depth = units,
                         .a = {data->in[LINEAR_BACKWARD_DY], units, false},
                         .b = {data->in[LINEAR_BACKWARD_WEIGHT], features, false},
                         .c = data->out[LINEAR_X],
                         .input_dtype = dtype,
                         .output_dtype = dtype};
    return (Product){.rows = units,
                     .columns = features,
                     .depth = rows,
                     .a = {data->in[LINEAR_BACKWARD_DY], units, true},
                     .b = {data->in[LINEAR_BACKWARD_X], features, false},
                     .c = data->out[LINEAR_WEIGHT],
                     .input_dtype = dtype,
                     .output_dtype = weight->dtype,
                     .accumulate = op->accumulate};
}

static bool prepare(CudaCall *call) {
    call->algorithm = "cuBLAS";
    return true;
}

static bool run(const CudaCall *call, const Operands *data) {
    return cuda_multiply(call, dense_product(call->op, data));
}

const CudaKernel dense_kernel = {"dense", run, prepare};
const CudaKernel dense_backward_kernel = {"dense_backward", run, prepare};
