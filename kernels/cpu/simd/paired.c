#include "kernels/cpu/simd/paired.h"

#include "kernels/cpu/simd/transpose.h"

enum { BLOCK_VECTORS = 2, BLOCK_COLUMNS = BLOCK_VECTORS * LANES };
enum { ROUND = 3 }; // a round is a pair of steps in depth and then a plain one

// The norm is rounded down to a power of two, so that scaling rounds nothing. Values whose squares underflow,
// below 1e-19, count as zeros. Those above 1e19, which only a run that has diverged has, become NaNs.
static void balance(float *slab, int64_t depth) {
    enum { EXPONENT_BITS = 0x7f800000 };
    Vec sums[ROUND] = {{0}}, squares[ROUND] = {{0}}, term = splat(0);
    for (int64_t first = 0; first < depth; first += ROUND)
        UNROLLED
    for (int i = 0; i < ROUND; i++) {
        const Vec value = first + i < depth ? load(slab + (first + i) * LANES) : splat(0);
        sums[i] += value;
        squares[i] += value * value;
    }
    const Vec norm = (Vec)((IntVec)square_root(squares[0] + squares[1] + squares[2]) & EXPONENT_BITS);
    const Vec scale = if_greater(norm, splat(0), 1 / norm, splat(0));
    int64_t step = 0;
    for (; step + ROUND <= depth; step += ROUND) {
        Vec values[ROUND];
        UNROLLED
        for (int i = 0; i < ROUND; i++)
            store(slab + (step + i) * LANES, values[i] = load(slab + (step + i) * LANES) * scale);
        term += values[0] * values[1];
    }
    for (; step < depth; step++)
        store(slab + step * LANES, load(slab + step * LANES) * scale);
    store(slab + (depth + SLAB_TERM) * LANES, term);
    store(slab + (depth + SLAB_NORM) * LANES, norm);
    store(slab + (depth + SLAB_SUM) * LANES, sums[0] + sums[1] + sums[2]);
}

void slabs_balance(float *slabs, int64_t count, int64_t depth) {
    for (int64_t lane = 0; lane < count; lane += LANES, slabs += slab_size(depth))
        balance(slabs, depth);
}

void slabs_pack(Matrix matrix, Range rows, Range depth, float *slabs) {
    enum { STEPS_AHEAD = 16 };
    const int64_t count = rows.end - rows.begin, steps = depth.end - depth.begin, size = slab_size(steps);
    if (!matrix.transposed) {
        for (int64_t row = rows.begin; row < rows.end; row += LANES, slabs += size) {
            transpose(matrix.values + row * matrix.stride + depth.begin, matrix.stride,
                      min64(LANES, rows.end - row), steps, slabs, LANES);
            balance(slabs, steps);
        }
        return;
    }
    for (int64_t step = 0; step < steps; step++) {
        const float *line = matrix.values + (depth.begin + step) * matrix.stride + rows.begin;
        const float *later = step + STEPS_AHEAD < steps ? line + STEPS_AHEAD * matrix.stride : line;
        for (int64_t i = 0; i < count; i += LANES) {
            prefetch_to_l2(later + i);
            store(slabs + i / LANES * size + step * LANES, load_some(line + i, first_lanes(count - i)));
        }
    }
    slabs_balance(slabs, count, steps);
}

#define EACH_SUM                               \
    UNROLLED                                   \
    for (int64_t row = 0; row < height; row++) \
        UNROLLED                               \
    for (int64_t v = 0; v < BLOCK_VECTORS; v++)

SPECIALISED void multiply_block(const Gemm *product, int64_t first_row, int64_t column, int height) {
    const int64_t depth = product->depth, size = slab_size(depth), c_row = product->c_row;
    const float *a = product->a + first_row / LANES * size + first_row % LANES,
                *b = product->b + column / LANES * size;
    float *c = product->c + first_row * c_row + column;
    const char *fetched = (const char *)a;
    const int64_t fetches = 2 * (depth / ROUND), pace = lookahead_take(product->lookahead, fetches, &fetched);
    Vec sums[PAIRED_STRIP][BLOCK_VECTORS];
    EACH_SUM sums[row][v] =
        -load(b + v * size + (depth + SLAB_TERM) * LANES) - a[(depth + SLAB_TERM) * LANES + row];
    EACH_SUM prefetch_to_l1(c + row * c_row + v * LANES);
    int64_t left = depth;
    for (; left >= ROUND; left -= ROUND, a += ROUND * LANES, b += ROUND * LANES, fetched += 2 * pace) {
        prefetch_to_l2(fetched);
        EACH_SUM sums[row][v] +=
            (a[row] + load(b + v * size + LANES)) * (a[LANES + row] + load(b + v * size));
        EACH_SUM sums[row][v] += a[2 * LANES + row] * load(b + v * size + 2 * LANES);
    }
    for (; left > 0; left--, a += LANES, b += LANES)
        EACH_SUM sums[row][v] += a[row] * load(b + v * size);
    UNROLLED
    for (int64_t v = 0; v < BLOCK_VECTORS; v++) {
        if (column + v * LANES >= product->columns)
            break;
        const Lanes lanes = first_lanes(product->columns - column - v * LANES);
        const Vec norm = load(b + v * size + SLAB_NORM * LANES),
                  bias = product->bias ? load_some(product->bias + column + v * LANES, lanes) : splat(0);
        UNROLLED
        for (int64_t row = 0; row < height; row++) {
            if (first_row + row >= product->rows)
                break;
            float *to = c + row * c_row + v * LANES;
            const Vec value = sums[row][v] * norm * a[SLAB_NORM * LANES + row] + bias;
            store_some(to, product->accumulate ? value + load_some(to, lanes) : value, lanes);
        }
    }
}

// Fetches one of `count` shares of the matrix that will be packed next.
static void fetch_share(const Gemm *product, int64_t count, int64_t index) {
    const bool by_row = product->a_depth == 1;
    const Range lines = even_share(by_row ? product->rows : product->depth, count, index);
    for (int64_t line = lines.begin; line < lines.end; line++)
        for (int64_t i = 0; i < (by_row ? product->depth : product->rows); i += LINE_FLOATS)
            prefetch_to_l2(product->upcoming_a + line * (by_row ? product->a_row : product->a_depth) + i);
}

// A slab of `a` stays in the first cache while all of `b` goes by.
void gemm_paired(const Gemm *product) {
    const Gemm own = *product;
    const int64_t blocks = divide_up(own.rows, PAIRED_STRIP) * divide_up(own.columns, BLOCK_COLUMNS);
    for (int64_t slab = 0, block = 0; slab < own.rows; slab += LANES)
        for (int64_t column = 0; column < own.columns; column += BLOCK_COLUMNS)
            for (int64_t row = slab; row < min64(slab + LANES, own.rows); row += PAIRED_STRIP) {
                if (own.upcoming_a)
                    fetch_share(&own, blocks, block++);
                if (own.rows - row > PAIRED_STRIP / 2)
                    multiply_block(&own, row, column, PAIRED_STRIP);
                else
                    multiply_block(&own, row, column, PAIRED_STRIP / 2);
            }
}
