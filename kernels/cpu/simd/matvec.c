#include "kernels/cpu/simd/matvec.h"

enum { STREAMS = 8 }; // rows of the weights at a time, so that many reads are under way

typedef struct {
    int64_t rows, columns, depth;
    const MatmulOperands *data;
    Chunks chunks;
} Product;

// The rows of the weights lie far apart, because the processor follows only one stream in each page.
static void multiply_columns(const Product *product, int64_t row, int64_t first, int64_t apart, int64_t end) {
    const float *x = product->data->a.values + row * product->data->a.stride, *weights[STREAMS];
    Vec sums[STREAMS] = {0};
    int64_t i = 0;
    for (int k = 0; k < STREAMS; k++)
        weights[k] = product->data->b.values + min64(first + k * apart, end - 1) * product->data->b.stride;
    for (; i + LANES <= product->depth; i += LANES)
        for (int k = 0; k < STREAMS; k++)
            sums[k] += load(x + i) * load(weights[k] + i);
    for (int k = 0; k < STREAMS && first + k * apart < end; k++) {
        if (i < product->depth)
            sums[k] += load_some(x + i, first_lanes(product->depth - i)) *
                       load_some(weights[k] + i, first_lanes(product->depth - i));
        product->data->epilogue.out[row * product->columns + first + k * apart] = sum_lanes(sums[k]);
    }
}

static void multiply_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const Product *product = context;
    const Range columns = chunk_range(product->chunks, index);
    const int64_t apart = divide_up(columns.end - columns.begin, STREAMS);
    for (int64_t first = columns.begin; first < columns.begin + apart; first++)
        for (int64_t row = 0; row < product->rows; row++)
            multiply_columns(product, row, first, apart, columns.end);
    epilogue_finish(product->data->epilogue, product->data->bias, product->columns, (Range){0, product->rows},
                    columns);
}

void matvec(int64_t rows, int64_t columns, int64_t depth, const MatmulOperands *operands, int threads) {
    threads = threads_for_values(threads, columns * depth / 4);
    const int64_t each = round_up(divide_up(columns, threads), LANES);
    const Product product = {rows, columns, depth, operands, chunks_by(columns, each)};
    parallel_for(threads, product.chunks.tasks, multiply_chunk, &product);
}
