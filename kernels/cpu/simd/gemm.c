#include "kernels/cpu/simd/gemm.h"

#include "kernels/cpu/simd/by_lane.h"

// A block of STRIP x BLOCK_VECTORS sums, a row of `b` and one value of `a` just fill the registers.
enum { BLOCK_VECTORS = REGISTERS == 32 ? 4 : 2, BLOCK_COLUMNS = BLOCK_VECTORS * LANES };

// Steps in depth between a block's fetches. One with every step would leave a narrow block short of loads.
enum { STEPS_PER_FETCH = PANEL / BLOCK_COLUMNS };

// Unrolled, each load takes longer strides, and the processor's own prefetcher then runs further ahead.
enum { STEPS_AT_ONCE = STEPS_PER_FETCH > 4 ? STEPS_PER_FETCH : 4 };

// The next panel of `b` is fetched over four strips, so many floats at a time.
enum { PREFETCH_STRIPS = 4, PREFETCH_STEP = PANEL / PREFETCH_STRIPS };

// A shallower block would end before its results' lines had arrived.
enum { DEPTH_OF_A_MISS = 48 };

// Memory that a block fetches, moving on by `pace` bytes each time.
typedef struct {
    const char *next;
    int64_t pace;
} Fetch;

typedef struct {
    int64_t row, column;
    Fetch fetches[2]; // a third would leave older processors short of loads
    Lanes last;       // of the last vector in a row
} Block;

#define EACH_SUM                             \
    UNROLLED                                 \
    for (int64_t row = 0; row < rows; row++) \
        UNROLLED                             \
    for (int64_t v = 0; v < vectors; v++)
#define LANES_OF(v) (ragged && (v) == vectors - 1 ? last : first_lanes(LANES))

// Each choice is made once for the whole block.
SPECIALISED void store_block(const Gemm *product, const Block *block, Vec sums[][BLOCK_VECTORS], int rows,
                             int vectors, bool ragged) {
    const int64_t c_row = product->c_row, corner = block->row * c_row + block->column;
    const Lanes last = block->last;
    float *c = product->c + corner;
    if (product->accumulate)
        EACH_SUM sums[row][v] += load_some(c + row * c_row + v * LANES, LANES_OF(v));
    if (product->rectifies && product->gate)
        EACH_SUM sums[row][v] =
            if_greater(load_some(product->gate + corner + row * c_row + v * LANES, LANES_OF(v)), splat(0),
                       sums[row][v], splat(0));
    else if (product->rectifies)
        EACH_SUM sums[row][v] = larger(splat(0), sums[row][v]);
    EACH_SUM store_some(c + row * c_row + v * LANES, sums[row][v], LANES_OF(v));
}

// Left free to put a result in any of AVX2's few registers, GCC ends up keeping one sum on the stack, and
// every round of the loop then waits for it.
SPECIALISED Vec add_product(Vec sum, Vec a, Vec b) {
#ifdef ISA_BUILD_avx2
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
#else
    return sum + a * b;
#endif
}

// One step in depth.
SPECIALISED void add_step(Vec sums[][BLOCK_VECTORS], int rows, int vectors, const float *a, int64_t a_row,
                          const float *b, bool ragged, Lanes last) {
    Vec line[BLOCK_VECTORS];
    UNROLLED
    for (int64_t v = 0; v < vectors; v++)
        line[v] = ragged && v == vectors - 1 ? load_some(b + v * LANES, last) : load(b + v * LANES);
    EACH_SUM sums[row][v] = add_product(sums[row][v], splat(a[row * a_row]), line[v]);
}

SPECIALISED void fetch(Fetch *memory) {
    prefetch_to_l2(memory->next);
    memory->next += memory->pace;
}

SPECIALISED void multiply_block(const Gemm *product, const Block *block, int rows, int vectors, bool ragged) {
    const int64_t a_row = product->a_row, a_depth = product->a_depth, b_depth = product->b_depth;
    const float *a = product->a + block->row * a_row, *b = product->b + block->column;
    Fetch first = block->fetches[0], second = block->fetches[1];
    const Lanes last = block->last;
    Vec sums[STRIP][BLOCK_VECTORS];
    UNROLLED
    for (int64_t v = 0; v < vectors; v++) {
        const Vec bias =
            product->bias ? load_some(product->bias + block->column + v * LANES, LANES_OF(v)) : splat(0);
        UNROLLED
        for (int row = 0; row < rows; row++)
            sums[row][v] = bias;
    }
    if (product->depth >= DEPTH_OF_A_MISS)
        EACH_SUM prefetch_to_l1(product->c + (block->row + row) * product->c_row + block->column + v * LANES);
    int64_t left = product->depth;
#ifdef MULTIPLIES_BY_LANE
    for (; !ragged && a_depth == 1 && left >= LANES; left -= LANES, a += LANES, b += LANES * b_depth) {
        Vec factors[STRIP];
        fetch(&first);
        fetch(&second);
        UNROLLED
        for (int row = 0; row < rows; row++)
            factors[row] = load(a + row * a_row);
        add_by_lane(sums, rows, vectors, factors, b, b_depth);
    }
#endif
    for (; left >= STEPS_AT_ONCE; left -= STEPS_AT_ONCE) {
        UNROLLED
        for (int step = 0; step < STEPS_AT_ONCE; step++, a += a_depth, b += b_depth) {
            if (step % STEPS_PER_FETCH == 0) {
                fetch(&first);
                fetch(&second);
            }
            // Hides the strides, or GCC works out every step's addresses and runs out of registers.
            __asm__("" : "+r"(a), "+r"(b));
            add_step(sums, rows, vectors, a, a_row, b, ragged, last);
        }
    }
    for (; left > 0; left--, a += a_depth, b += b_depth)
        add_step(sums, rows, vectors, a, a_row, b, ragged, last);
    store_block(product, block, sums, rows, vectors, ragged);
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
    int64_t fetches = max64(1, multiplications / ((int64_t)STRIP * PANEL));
    lookahead->pace = min64(lookahead_bytes(lookahead) / fetches + 2, CACHE_LINE);
}

// What the strips after the one at `row` will read of `a`. Rows that lie far apart are left to the processor.
static inline Fetch later_strips(const Gemm *product, int64_t row) {
    const float *a = product->a + row * product->a_row;
    if (product->a_depth == 1)
        return product->a_row <= product->depth + (int64_t)2 * LINE_FLOATS
                   ? (Fetch){(const char *)(a + STRIP * product->a_row), (STRIP + 1) * sizeof *a}
                   : (Fetch){(const char *)a};
    const int64_t beyond = row + LINE_FLOATS - product->rows;
    return (Fetch){
        (const char *)(beyond >= 0 && product->upcoming_a ? product->upcoming_a + beyond : a + LINE_FLOATS),
        product->a_depth * (int64_t)sizeof *a};
}

// Strips are of even height, because a thin one at the end could not keep the multipliers busy.
static void multiply_panel(const Gemm *product, Range columns) {
    const int strips = (int)divide_up(product->rows, STRIP), height = (int)product->rows / strips,
              taller = (int)product->rows % strips;
    const int64_t fetches = product->depth / STEPS_PER_FETCH;
    const float *upcoming = product->upcoming;
    for (int64_t strip = 0, row = 0; strip < strips; row += height + (strip++ < taller)) {
        Fetch later = later_strips(product, row);
        for (int64_t column = columns.begin; column < columns.end; column += BLOCK_COLUMNS) {
            const int64_t width = min64(BLOCK_COLUMNS, columns.end - column),
                          vectors = divide_up(width, LANES);
            const Fetch idle = {(const char *)product->a};
            Block block = {row, column, {later, idle}, first_lanes(width - (vectors - 1) * LANES)};
            Fetch *wanted = &block.fetches[1];
            wanted->pace = lookahead_take(product->lookahead, fetches, &wanted->next);
            if (upcoming && strip < PREFETCH_STRIPS) {
                block.fetches[!wanted->pace] =
                    (Fetch){(const char *)upcoming, PREFETCH_STEP * sizeof *upcoming};
                upcoming += fetches * PREFETCH_STEP;
            }
            block_kernels[height + (strip < taller) - 1][vectors - 1][width % LANES != 0](product, &block);
            later.next += fetches * later.pace;
        }
    }
}

void gemm(const Gemm *product) {
    for (int64_t column = 0; column < product->columns; column += PANEL)
        multiply_panel(product, (Range){column, min64(column + PANEL, product->columns)});
}

void gemm_panels(Gemm product, int64_t b_panel) {
    for (int64_t column = 0; column < product.columns; column += PANEL, product.b += b_panel - PANEL)
        multiply_panel(&product, (Range){column, min64(column + PANEL, product.columns)});
}
