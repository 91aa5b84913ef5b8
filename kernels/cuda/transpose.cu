// Tiles go through shared memory, so that both the reads and the writes are coalesced.
#include "kernels/cuda/launch.cuh"

constexpr unsigned TILE = 32, TILE_LINES = BLOCK / TILE;

template <class L>
KERNEL transpose(const void *x, void *y, unsigned rows, unsigned columns, unsigned down, unsigned across) {
    __shared__ float tile[TILE][TILE + 1]; // the odd width spreads a column over all banks
    unsigned left = blockIdx.x % across * TILE, top = blockIdx.x / across % down * TILE;
    unsigned start = blockIdx.x / across / down * rows * columns;
    for (unsigned line = threadIdx.y; line < TILE; line += TILE_LINES)
        if (top + line < rows && left + threadIdx.x < columns)
            tile[line][threadIdx.x] = load_one<L>(x, start + (top + line) * columns + left + threadIdx.x);
    __syncthreads();
    for (unsigned line = threadIdx.y; line < TILE; line += TILE_LINES)
        if (left + line < columns && top + threadIdx.x < rows)
            store_one<L>(y, start + (left + line) * rows + top + threadIdx.x, tile[threadIdx.x][line]);
}

static bool run(const CudaCall *call, const Operands *data) {
    const int *dims = call->op->in[0]->shape.dims;
    unsigned down = unsigned(divide_up(dims[1], TILE)), across = unsigned(divide_up(dims[2], TILE));
    return with_type(call->op->in[0]->dtype, [&](auto layout) {
        return launch(call, transpose<decltype(layout)>, dim3(unsigned(dims[0]) * down * across),
                      dim3(TILE, TILE_LINES), data->in[0], data->out[0], unsigned(dims[1]), unsigned(dims[2]),
                      down, across);
    });
}

const CudaKernel transpose_kernel = {"transpose", run};
