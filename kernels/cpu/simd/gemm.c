#include "kernels/cpu/simd/gemm.h"

#include "kernels/cpu/simd/by_lane.h"

// A block of STRIP x BLOCK_VECTORS sums, a row of `b` and one value of `a` just fill the registers.
enum { BLOCK_VECTORS = REGISTERS == 32 ? 4 : 2, BLOCK_COLUMNS = BLOCK_VECTORS * LANES };

// How far the prefetch moves with each step in depth, in floats: a whole panel over four strips.
enum { PREFETCH_STRIPS = 4, PREFETCH_STEP = BLOCK_COLUMNS / PREFETCH_STRIPS };

typedef struct {
    const float *a, *b;
    float *c;
    const float *upcoming;
    int64_t upcoming_step;
    const char *wanted;
    int64_t wanted_step;
    Lanes last; // of the last vector in a row
} Block;

SPECIALISED void multiply_block(const Gemm *product, const Block *block, int rows, int vectors, bool ragged) {
    const float *a = block->a, *b = block->b, *upcoming = block->upcoming;
    const int64_t a_row = product->a_row, a_depth = product->a_depth, b_depth = product->b_depth;
    const char *wanted = block->wanted;
    const int64_t upcoming_step = block->upcoming_step, wanted_step = block->wanted_step;
    const Lanes last = block->last;
    Vec sums[STRIP][BLOCK_VECTORS];
    UNROLLED
    for (int row = 0; row < rows; row++)
        UNROLLED
    for (int v = 0; v < vectors; v++)
        sums[row][v] = splat(0);
    int64_t left = product->depth;
#ifdef MULTIPLIES_BY_LANE
    for (; !ragged && a_depth == 1 && left >= LANES; left -= LANES, a += LANES, b += LANES * b_depth) {
        Vec factors[STRIP];
        prefetch_steps(&wanted, wanted_step);
        prefetch_to_l2(upcoming); // these steps share a line
        upcoming += LANES * upcoming_step;
        UNROLLED
        for (int row = 0; row < rows; row++)
            factors[row] = load(a + row * a_row);
        add_by_lane(sums, rows, vectors, factors, b, b_depth);
    }
#endif
    for (; left > 0; left--, a += a_depth, b += b_depth, upcoming += upcoming_step, wanted += wanted_step) {
        Vec line[BLOCK_VECTORS];
        prefetch_to_l2(upcoming);
        prefetch_to_l2(wanted);
        UNROLLED
        for (int64_t v = 0; v < vectors; v++)
            line[v] = ragged && v == vectors - 1 ? load_some(b + v * LANES, last) : load(b + v * LANES);
        UNROLLED
        for (int row = 0; row < rows; row++) {
            Vec factor = splat(a[row * a_row]);
            UNROLLED
            for (int v = 0; v < vectors; v++)
                sums[row][v] += factor * line[v];
        }
    }
    float *c = block->c;
    const int64_t c_row = product->c_row;
    const bool accumulate = product->accumulate;
    UNROLLED
    for (int row = 0; row < rows; row++)
        UNROLLED
    for (int64_t v = 0; v < vectors; v++) {
        float *to = c + row * c_row + v * LANES;
        if (ragged && v == vectors - 1)
            store_some(to, accumulate ? sums[row][v] + load_some(to, last) : sums[row][v], last);
        else
            store(to, accumulate ? sums[row][v] + load(to) : sums[row][v]);
    }
}

typedef void BlockKernel(const Gemm *product, const Block *block);

#define DEFINE_BLOCK(rows, vectors, ragged)                                                    \
    static void block_##rows##_##vectors##_##ragged(const Gemm *product, const Block *block) { \
        if ((vectors) <= BLOCK_VECTORS)                                                        \
            multiply_block(product, block, rows, vectors, ragged);                             \
    }
#define NAME_BLOCK(rows, vectors, ragged) \
    [(rows)-1][(vectors)-1][ragged] = block_##rows##_##vectors##_##ragged,
#define EACH_WIDTH(DO, rows, ragged) \
    DO(rows, 1, ragged) DO(rows, 2, ragged) DO(rows, 3, ragged) DO(rows, 4, ragged)
#define EACH_SIZE(DO, ragged) \
    EACH_WIDTH(DO, 1, ragged) \
    EACH_WIDTH(DO, 2, ragged) \
    EACH_WIDTH(DO, 3, ragged) EACH_WIDTH(DO, 4, ragged) EACH_WIDTH(DO, 5, ragged) EACH_WIDTH(DO, 6, ragged)

EACH_SIZE(DEFINE_BLOCK, 0)
EACH_SIZE(DEFINE_BLOCK, 1)

static BlockKernel *const block_kernels[STRIP][4][2] = {EACH_SIZE(NAME_BLOCK, 0) EACH_SIZE(NAME_BLOCK, 1)};

void lookahead_pace(Lookahead *lookahead, int64_t multiplications) {
    int64_t steps = max64(1, multiplications / ((int64_t)STRIP * BLOCK_COLUMNS));
    lookahead->pace = min64(lookahead_bytes(lookahead) / steps + 2, CACHE_LINE);
}

// Strips are of even height, because a thin one at the end could not keep the multipliers busy.
static void multiply_panel(const Gemm *product, Range columns) {
    int64_t strips = divide_up(product->rows, STRIP), height = product->rows / strips,
            taller = product->rows % strips;
    const float *upcoming = product->upcoming;
    for (int64_t strip = 0, row = 0; strip < strips; row += height + (strip++ < taller))
        for (int64_t column = columns.begin; column < columns.end; column += BLOCK_COLUMNS) {
            int64_t width = min64(BLOCK_COLUMNS, columns.end - column), vectors = divide_up(width, LANES);
            bool fetches = upcoming && strip < PREFETCH_STRIPS;
            Block block = {.a = product->a + row * product->a_row,
                           .b = product->b + column,
                           .c = product->c + row * product->c_row + column,
                           .upcoming = fetches ? upcoming : product->a,
                           .upcoming_step = fetches ? PREFETCH_STEP : 0,
                           .wanted = (const char *)product->a,
                           .last = first_lanes(width - (vectors - 1) * LANES)};
            block.wanted_step = lookahead_take(product->lookahead, product->depth, &block.wanted);
            block_kernels[height + (strip < taller) - 1][vectors - 1][width % LANES != 0](product, &block);
            if (fetches)
                upcoming += product->depth * PREFETCH_STEP;
        }
}

void gemm(const Gemm *product) {
    for (int64_t column = 0; column < product->columns; column += PANEL)
        multiply_panel(product, (Range){column, min64(column + PANEL, product->columns)});
}

void gemm_panels(Gemm product, int64_t b_panel) {
    for (int64_t left = product.columns; left > 0; left -= PANEL, product.b += b_panel, product.c += PANEL)
        multiply_panel(&product, (Range){0, min64(left, PANEL)});
}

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
