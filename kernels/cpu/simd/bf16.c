#include "kernels/cpu/simd/bf16.h"

#ifdef ISA_BUILD_avx512

// The two instructions are written out, since the rest of this build must run on processors that lack them.

// The 32 values of `first` and then `second`.
SPECIALISED Vec rounded(Vec first, Vec second) {
    Vec halves;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(halves) : "v"(first), "v"(second));
    return halves;
}

SPECIALISED Vec add_pair_products(Vec sum, Vec a, Vec b) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

// Each lane gets that of both.
SPECIALISED Vec paired(Vec even, Vec odd) {
    const IntVec places = lane_numbers() + ((lane_numbers() + LANES) << 16);
    return (Vec)_mm512_permutexvar_epi16((__m512i)places, (__m512i)rounded(even, odd));
}

// to[depth / 2, to_stride] from from[depth, from_stride]
static void pair_rows(const float *from, int64_t from_stride, int64_t depth, int64_t width, float *to,
                      int64_t to_stride) {
    enum { ROWS_AHEAD = 16 };
    for (int64_t step = 0; step < depth; step += 2, from += 2 * from_stride, to += to_stride)
        for (int64_t i = 0; i < width; i += LANES) {
            const Lanes lanes = first_lanes(width - i);
            prefetch_to_l2(from + ROWS_AHEAD * from_stride + i);
            prefetch_to_l2(from + (ROWS_AHEAD + 1) * from_stride + i);
            store(to + i, paired(load_some(from + i, lanes),
                                 step + 1 < depth ? load_some(from + from_stride + i, lanes) : splat(0)));
        }
}

// to[rows, to_stride] from from[rows, from_stride]
static void pair_columns(const float *from, int64_t from_stride, int64_t rows, int64_t depth, float *to,
                         int64_t to_stride) {
    for (int64_t row = 0; row < rows; row++, from += from_stride, to += to_stride)
        for (int64_t i = 0; i < depth; i += (int64_t)2 * LANES)
            store(to + i / 2, rounded(load_some(from + i, first_lanes(depth - i)),
                                      load_some(from + i + LANES, first_lanes(max64(depth - i - LANES, 0)))));
}

void round_panel(float *panel, int64_t depth, int64_t width) {
    pair_rows(panel, width, depth, width, panel, width);
}

enum { BLOCK_VECTORS = PANEL / LANES };

// Of pairs, with up to STRIP rows and one panel's columns.
SPECIALISED void multiply_block(const Gemm *block, int rows, int vectors) {
    const float *a = block->a, *b = block->b;
    const int64_t a_row = block->a_row, a_depth = block->a_depth, b_depth = block->b_depth;
    Vec sums[STRIP][BLOCK_VECTORS];
    UNROLLED
    for (int i = 0; i < rows * vectors; i++)
        sums[i / vectors][i % vectors] = splat(0);
    const char *wanted = (const char *)a;
    const int64_t pace = lookahead_take(block->lookahead, 2 * block->depth, &wanted); // for each of a pair
    for (int row = 0; row < rows; row++)
        for (int64_t v = 0; v < vectors; v++)
            prefetch_to_l1(block->c + row * block->c_row + v * LANES);
    for (int64_t left = block->depth; left > 0; left--, a += a_depth, b += b_depth, wanted += 2 * pace) {
        Vec line[BLOCK_VECTORS];
        prefetch_to_l2(wanted);
        prefetch_to_l2(wanted + pace);
        UNROLLED
        for (int64_t v = 0; v < vectors; v++)
            line[v] = load(b + v * LANES);
        UNROLLED
        for (int row = 0; row < rows; row++) {
            const Vec factors = _mm512_set1_ps(a[row * a_row]);
            UNROLLED
            for (int v = 0; v < vectors; v++)
                sums[row][v] = add_pair_products(sums[row][v], factors, line[v]);
        }
    }
    const Lanes last = first_lanes(block->columns - (int64_t)(vectors - 1) * LANES);
    const int64_t c_row = block->c_row;
    const bool accumulate = block->accumulate;
    float *c = block->c;
    UNROLLED
    for (int row = 0; row < rows; row++)
        UNROLLED
    for (int64_t v = 0; v < vectors; v++) {
        float *to = c + row * c_row + v * LANES;
        const Lanes lanes = v == vectors - 1 ? last : first_lanes(LANES);
        store_some(to, accumulate ? sums[row][v] + load_some(to, lanes) : sums[row][v], lanes);
    }
}

#define DEFINE_BLOCK(rows, vectors)                           \
    static void block_##rows##_##vectors(const Gemm *block) { \
        multiply_block(block, rows, vectors);                 \
    }
#define NAME_BLOCK(rows, vectors) [(rows)-1][(vectors)-1] = block_##rows##_##vectors,
#define EACH_WIDTH(DO, rows) DO(rows, 1) DO(rows, 2) DO(rows, 3) DO(rows, 4)
#define EACH_SIZE(DO) \
    EACH_WIDTH(DO, 1) \
    EACH_WIDTH(DO, 2) EACH_WIDTH(DO, 3) EACH_WIDTH(DO, 4) EACH_WIDTH(DO, 5) EACH_WIDTH(DO, 6)

EACH_SIZE(DEFINE_BLOCK)

static void (*const block_kernels[STRIP][BLOCK_VECTORS])(const Gemm *block) = {EACH_SIZE(NAME_BLOCK)};

// `band` has pairs for its `a` too.
static void multiply_band(const Gemm *band, int64_t b_panel) {
    const int64_t strips = divide_up(band->rows, STRIP);
    Gemm block = *band;
    for (int64_t column = 0; column < band->columns; column += PANEL, block.b += b_panel) {
        block.columns = min64(PANEL, band->columns - column);
        for (int64_t strip = 0, row = 0; strip < strips; strip++) {
            const int64_t height = band->rows / strips + (strip < band->rows % strips);
            block.a = band->a + row * band->a_row;
            block.c = band->c + row * band->c_row + column;
            block_kernels[height - 1][divide_up(block.columns, LANES) - 1](&block);
            row += height;
        }
    }
}

void gemm_rounded(const Gemm *product, int64_t b_panel) {
    enum { BAND = 8 * STRIP, DEPTH = 256, PAIRS = DEPTH / 2 };
    _Alignas(CACHE_LINE) float pairs[BAND * PAIRS];
    const bool is_transposed = product->a_depth != 1;
    for (int64_t step = 0; step < product->depth; step += DEPTH)
        for (int64_t row = 0; row < product->rows; row += BAND) {
            const int64_t depth = min64(DEPTH, product->depth - step),
                          rows = min64(BAND, product->rows - row);
            const float *a = product->a + row * product->a_row + step * product->a_depth;
            if (is_transposed)
                pair_rows(a, product->a_depth, depth, rows, pairs, BAND);
            else
                pair_columns(a, product->a_row, rows, depth, pairs, PAIRS);
            multiply_band(&(Gemm){.rows = rows,
                                  .columns = product->columns,
                                  .depth = divide_up(depth, 2),
                                  .a = pairs,
                                  .a_row = is_transposed ? 1 : PAIRS,
                                  .a_depth = is_transposed ? BAND : 1,
                                  .b = product->b + step / 2 * product->b_depth,
                                  .b_depth = product->b_depth,
                                  .c = product->c + row * product->c_row,
                                  .c_row = product->c_row,
                                  .accumulate = product->accumulate || step > 0,
                                  .lookahead = product->lookahead},
                          b_panel);
        }
}

#else

void round_panel(float *panel, int64_t depth, int64_t width) { // NOLINT(readability-non-const-parameter)
    (void)panel, (void)depth, (void)width;
}

void gemm_rounded(const Gemm *product, int64_t b_panel) {
    gemm_panels(*product, b_panel);
}

#endif
