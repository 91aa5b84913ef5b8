#include "kernels/cpu/simd/narrow.h"

typedef struct {
    int64_t columns, depth;
    const MatmulOperands *data;
    Chunks rows;
} Product;

// The sum of each vector's lanes, in that vector's lane.
SPECIALISED Vec sum_each(Vec vectors[LANES]) {
    transpose_square(vectors);
    UNROLLED
    for (int half = LANES / 2; half > 0; half /= 2)
        UNROLLED
    for (int i = 0; i < half; i++)
        vectors[i] += vectors[i + half];
    return vectors[0];
}

// Each row's dot product with `weights`, in that row's lane. Lanes past `count` repeat the last row.
SPECIALISED Vec dot_products(const float *a, int64_t stride, int64_t count, const float *weights,
                             int64_t depth) {
    Vec sums[LANES] = {0};
    for (int64_t i = 0; i < depth; i += LANES) {
        const Lanes lanes = first_lanes(depth - i);
        const Vec factors = load_some(weights + i, lanes);
        UNROLLED
        for (int row = 0; row < LANES; row++)
            sums[row] += load_some(a + min64(row, count - 1) * stride + i, lanes) * factors;
    }
    return sum_each(sums);
}

SPECIALISED void multiply_rows(const Product *product, int64_t first, int64_t count) {
    const MatmulOperands *data = product->data;
    const int64_t columns = product->columns;
    for (int64_t column = 0; column < columns; column++) {
        const Vec results = dot_products(data->a.values + first * data->a.stride, data->a.stride, count,
                                         data->b.values + column * data->b.stride, product->depth) +
                            (data->bias ? data->bias[column] : 0);
        float *to = data->epilogue.out + first * columns + column;
        for (int row = 0; row < count; row++)
            to[row * columns] = results[row];
    }
}

static void multiply_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const Product *product = context;
    const Range rows = chunk_range(product->rows, index);
    int64_t row = rows.begin;
    for (; row + LANES <= rows.end; row += LANES)
        multiply_rows(product, row, LANES);
    if (row < rows.end)
        multiply_rows(product, row, rows.end - row);
    epilogue_finish(product->data->epilogue, NULL, product->columns, rows, (Range){0, product->columns});
}

void narrow_product(int64_t rows, int64_t columns, int64_t depth, const MatmulOperands *operands,
                    int threads) {
    const int64_t each = round_up(chunks_of(rows, depth).per_task, LANES);
    const Product product = {columns, depth, operands, chunks_by(rows, each)};
    parallel_for(threads_for_values(threads, rows * depth), product.rows.tasks, multiply_chunk, &product);
}
