#include "kernels/cpu/simd/transpose.h"

#include "core/ops/reshape.h"
#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/vec.h"

SPECIALISED void transpose_block(const float *from, int64_t from_stride, int64_t rows, int64_t columns,
                                 float *to, int64_t to_stride) {
    Vec square[LANES];
    UNROLLED
    for (int i = 0; i < LANES; i++)
        square[i] = i < rows ? load_some(from + i * from_stride, first_lanes(columns)) : splat(0);
    transpose_square(square);
    UNROLLED
    for (int i = 0; i < LANES; i++)
        if (i < columns)
            store_some(to + i * to_stride, square[i], first_lanes(rows));
}

void transpose(const float *from, int64_t from_stride, int64_t rows, int64_t columns, float *to,
               int64_t to_stride) {
    for (int64_t row = 0; row < rows; row += LANES)
        for (int64_t column = 0; column < columns; column += LANES) {
            const float *source = from + row * from_stride + column;
            float *target = to + column * to_stride + row;
            if (rows - row >= LANES && columns - column >= LANES)
                transpose_block(source, from_stride, LANES, LANES, target, to_stride);
            else
                transpose_block(source, from_stride, rows - row, columns - column, target, to_stride);
        }
}

static void transpose_sample(const void *context, int64_t sample, int thread) {
    (void)thread;
    const Work *work = context;
    const int *dims = work->call->op->in[0]->shape.dims;
    int64_t start = sample * dims[1] * dims[2];
    transpose((const float *)work->data->in[0] + start, dims[2], dims[1], dims[2],
              (float *)work->data->out[0] + start, dims[1]);
}

static bool run(const CpuCall *call, const Operands *data) {
    const Tensor *x = call->op->in[0];
    parallel_for(threads_for_values(call->threads, tensor_count(x)), x->shape.dims[0], transpose_sample,
                 &(Work){call, data});
    return true;
}

const CpuKernel transpose_kernel = {&transpose_op, run};
