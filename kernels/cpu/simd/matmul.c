#include "kernels/cpu/simd/matmul.h"

#include "kernels/cpu/simd/bf16.h"
#include "kernels/cpu/simd/paired.h"
#include "kernels/cpu/simd/transpose.h"

enum {
    LIBRARY_SIZE = 512, // on every side. Below it, oneDNN's packing and set-up cost more than they save
    BF16_SIZE = 24,     // likewise, for rounding
    DEPTH_BLOCK = 256,
    COLUMN_BLOCK = 256, // with DEPTH_BLOCK, 256 KB of `b`, which stays in L2
    ROW_BLOCK = 512,
    REUSE_TO_PACK = 96,        // rows that must share a block of `b` for a copy of it to pay
    RESIDENT_VALUES = 3 << 15, // 384 KB
    BAND = 8 * STRIP,          // the most rows of a task where `b` is resident
    FLAG_SIZE = LINE_FLOATS,   // ahead of a thread's panels: whether they are filled
};

// The largest block of a paired product, and the rows of `a` that it packs at once.
enum { PAIRED_ROWS = 1024, PAIRED_COLUMNS = 512, PAIRED_BAND = 64 };

// oneDNN's sgemm has kernels of its own for x86; on ARM it is a plain loop.
#ifdef ISA_BUILD_neon
enum { LIBRARY_IS_FAST = false };
#else
enum { LIBRARY_IS_FAST = true };
#endif

static int64_t block_count(const Matmul *plan) {
    return divide_up(plan->rows, plan->row_block) * divide_up(plan->columns, plan->column_block);
}

// Smaller blocks until every thread has a few. Splitting columns repeats no packing, so it comes first.
static void share_out(Matmul *plan) {
    int64_t wanted = plan->threads > 1 ? 3 * plan->threads : 1;
    while (block_count(plan) < wanted) {
        if (plan->column_block > PANEL)
            plan->column_block -= PANEL;
        else if (plan->row_block > (int64_t)2 * STRIP)
            plan->row_block = divide_up(plan->row_block, 2);
        else
            break;
    }
}

Matmul matmul_plan(CpuCall *call, int64_t rows, int64_t columns, int64_t depth, bool b_transposed) {
    const int64_t thinnest = min64(rows, min64(columns, depth));
    Matmul plan = {rows, columns, depth, .in_bf16 = call->in_bf16 && thinnest >= BF16_SIZE};
    plan.by_library = LIBRARY_IS_FAST && !plan.in_bf16 && thinnest >= LIBRARY_SIZE;
    plan.threads = threads_for_flops(call->threads, 2.0 * (double)rows * (double)columns * (double)depth);
    if (plan.by_library)
        return plan;
    plan.depth_block = divide_up(depth, divide_up(depth, DEPTH_BLOCK));
    plan.resident = columns > PANEL && depth * round_up(columns, PANEL) <= RESIDENT_VALUES &&
                    rows >= (int64_t)REUSE_TO_PACK * plan.threads;
    if (plan.resident) {
        plan.row_block = divide_up(rows, round_up(divide_up(rows, BAND), plan.threads));
        plan.column_block = round_up(columns, PANEL);
    } else {
        plan.row_block = divide_up(rows, divide_up(rows, ROW_BLOCK));
        plan.column_block = min64(COLUMN_BLOCK, round_up(columns, PANEL));
        share_out(&plan);
    }
    plan.packs =
        b_transposed || plan.in_bf16 || plan.resident || (columns > PANEL && plan.row_block >= REUSE_TO_PACK);
    if (plan.packs) {
        plan.packed_size = FLAG_SIZE + (plan.resident ? depth : plan.depth_block) * plan.column_block;
        plan.packed = workspace_reserve(call, plan.threads * plan.packed_size);
    }
    return plan;
}

// Both operands are packed, so blocks stay as large and as square as the threads allow.
Matmul matmul_plan_for_states(CpuCall *call, int64_t rows, int64_t columns, int64_t depth,
                              bool b_transposed) {
    enum { THINNEST = 128 };
    const int threads =
        threads_for_flops(call->threads, 2.0 * (double)rows * (double)columns * (double)depth);
    Matmul plan = {rows, columns, depth, .in_pairs = true, .threads = threads};
    int64_t down = divide_up(rows, PAIRED_ROWS), across = divide_up(columns, PAIRED_COLUMNS);
    while (!deals_evenly(down * across, threads))
        ++*(rows / down >= columns / across ? &down : &across);
    if (!call->may_pair || min64(depth, min64(rows / down, columns / across)) < THINNEST)
        return matmul_plan(call, rows, columns, depth, b_transposed);
    plan.row_block = round_up(divide_up(rows, down), PAIRED_STRIP);
    plan.column_block = round_up(divide_up(columns, across), (int64_t)2 * LANES);
    plan.depth_block = divide_up(depth, divide_up(depth, DEPTH_BLOCK));
    plan.packed_size =
        slabs_size(PAIRED_BAND, plan.depth_block) + slabs_size(plan.column_block, plan.depth_block);
    plan.packed = workspace_reserve(call, threads * plan.packed_size);
    return plan;
}

Matmul matmul_shortened(const Matmul *plan, int64_t rows, int64_t depth) {
    Matmul shorter = *plan;
    shorter.rows = rows;
    shorter.depth = depth;
    if (!plan->by_library)
        shorter.row_block = divide_up(
            rows, round_up(divide_up(rows, plan->row_block), rows < plan->rows ? plan->threads : 1));
    return shorter;
}

// The stride between a packed panel's rows: a narrow matrix stays compact.
static int64_t panel_width(const Matmul *plan) {
    return min64(PANEL, round_up(plan->columns, LANES));
}

// packed[panel][depth][panel_width]
static void pack(const Matmul *plan, Matrix b, Range depth, Range columns, float *packed) {
    const int64_t width = panel_width(plan), steps = depth.end - depth.begin;
    if (b.transposed) {
        for (int64_t column = columns.begin; column < columns.end; column += PANEL, packed += steps * width)
            transpose(b.values + column * b.stride + depth.begin, b.stride,
                      min64(PANEL, columns.end - column), steps, packed, width);
        return;
    }
    enum { ROWS_AHEAD = 4 };
    for (int64_t step = 0; step < steps; step++) {
        const float *row = b.values + (depth.begin + step) * b.stride + columns.begin;
        const float *later = step + ROWS_AHEAD < steps ? row + ROWS_AHEAD * b.stride : row;
        for (int64_t i = 0; i < columns.end - columns.begin; i += LANES) {
            prefetch_to_l2(later + i);
            store(packed + (i / PANEL * steps + step) * width + i % PANEL,
                  load_some(row + i, first_lanes(columns.end - columns.begin - i)));
        }
    }
}

static void fill_panels(const Matmul *plan, Matrix b, Range depth, Range columns, float *packed) {
    const int64_t steps = depth.end - depth.begin;
    pack(plan, b, depth, columns, packed);
    for (int64_t column = 0; plan->in_bf16 && column < columns.end - columns.begin; column += PANEL)
        round_panel(packed + column * steps, steps, panel_width(plan));
}

typedef struct {
    const Matmul *plan;
    const MatmulOperands *operands;
} Product;

// A band's results are whole rows, so what its epilogue reads can be fetched while it multiplies.
static Lookahead band_lookahead(const Matmul *plan, const MatmulOperands *data, Range rows) {
    Lookahead lookahead = {0};
    const Range results = {rows.begin * plan->columns, rows.end * plan->columns};
    const Range next = {rows.end, min64(plan->rows, rows.end + plan->row_block)};
    if (!data->a.transposed)
        lookahead_add(&lookahead, data->a.values,
                      (Range){next.begin * data->a.stride, next.end * data->a.stride});
    lookahead_add(&lookahead, data->epilogue.out,
                  (Range){next.begin * plan->columns, next.end * plan->columns});
    lookahead_add(&lookahead, data->epilogue.gate, results);
    lookahead_add(&lookahead, data->epilogue.addend, results);
    lookahead_pace(&lookahead, (results.end - results.begin) * plan->depth);
    return lookahead;
}

// Going ahead of the product, this also brings `a` into the cache, with many reads under way at once.
static void sum_rows(Matrix a, Range rows, Range depth, float *sums, bool accumulate) {
    enum { STEPS_AT_ONCE = 16 };
    float part[ROW_BLOCK];
    memset(part, 0, round_up(rows.end - rows.begin, LANES) * sizeof *part);
    for (int64_t first = depth.begin; first < depth.end; first += STEPS_AT_ONCE)
        for (int64_t i = 0; i < rows.end - rows.begin; i += LANES) {
            Lanes lanes = first_lanes(rows.end - rows.begin - i);
            Vec sum = splat(0);
            for (int64_t step = first; step < min64(depth.end, first + STEPS_AT_ONCE); step++)
                sum += load_some(a.values + step * a.stride + rows.begin + i, lanes);
            store(part + i, load(part + i) + sum);
        }
    for (int64_t row = rows.begin; row < rows.end; row++)
        sums[row] = part[row - rows.begin] + (accumulate ? sums[row] : 0);
}

// A copy pays only where several panels read it.
static bool is_worth_copying(Matrix a, Range columns) {
    return a.transposed && crowds_the_cache(a.stride) && columns.end - columns.begin > PANEL;
}

// Through a compact copy of each band of a transposed `a`. `sums` may be NULL.
static void multiply_copied_bands(Gemm whole, int64_t b_panel, float *sums) {
    enum { STEPS_AHEAD = 16 };
    _Alignas(CACHE_LINE) float band[DEPTH_BLOCK * BAND];
    for (int64_t row = 0; row < whole.rows; row += BAND) {
        Gemm product = whole;
        product.rows = min64(BAND, whole.rows - row);
        product.a = band;
        product.a_depth = BAND;
        product.c += row * whole.c_row;
        product.gate = whole.gate ? whole.gate + row * whole.c_row : NULL;
        for (int64_t step = 0; step < whole.depth; step++) {
            const float *line = whole.a + step * whole.a_depth + row;
            const float *later = step + STEPS_AHEAD < whole.depth ? line + STEPS_AHEAD * whole.a_depth : line;
            for (int64_t i = 0; i < product.rows; i += LANES) {
                prefetch_to_l2(later + i);
                store(band + step * BAND + i, load_some(line + i, first_lanes(product.rows - i)));
            }
        }
        if (sums)
            sum_rows((Matrix){band, BAND, true}, (Range){0, product.rows}, (Range){0, whole.depth},
                     sums + row, whole.accumulate);
        gemm_panels(product, b_panel);
    }
}

static void multiply_block(const void *context, int64_t index, int thread) {
    const Matmul *plan = ((const Product *)context)->plan;
    const MatmulOperands *data = ((const Product *)context)->operands;
    int64_t column_blocks = divide_up(plan->columns, plan->column_block);
    Range rows = chunk_range((Chunks){plan->rows, plan->row_block}, index / column_blocks);
    Range columns = chunk_range((Chunks){plan->columns, plan->column_block}, index % column_blocks);
    float *filled = data->workspace + plan->packed + thread * plan->packed_size;
    Lookahead lookahead = plan->resident ? band_lookahead(plan, data, rows) : (Lookahead){0};
    Gemm product = {.rows = rows.end - rows.begin,
                    .columns = columns.end - columns.begin,
                    .a_row = data->a.transposed ? 1 : data->a.stride,
                    .a_depth = data->a.transposed ? data->a.stride : 1,
                    .b_depth = plan->packs ? panel_width(plan) : data->b.stride,
                    .c_row = plan->columns,
                    .lookahead = &lookahead};
    const int64_t corner = rows.begin * plan->columns + columns.begin;
    const bool adds_bias = data->bias && !plan->in_bf16,
               rectifies = data->epilogue.activation.kind == ACTIVATION_RELU && !data->epilogue.addend &&
                           !plan->in_bf16;
    product.c = data->epilogue.out + corner;
    product.gate = rectifies && data->epilogue.gate ? data->epilogue.gate + corner : NULL;
    for (int64_t step = 0; step < plan->depth; step += plan->depth_block) {
        const Range depth = {step, min64(plan->depth, step + plan->depth_block)};
        float *packed =
            plan->packs ? filled + FLAG_SIZE + (plan->resident ? step * plan->column_block : 0) : NULL;
        product.depth = depth.end - depth.begin;
        product.a = data->a.values + rows.begin * product.a_row + step * product.a_depth;
        product.accumulate = data->accumulate || step > 0;
        if (packed && !(plan->resident && *filled != 0))
            fill_panels(plan, data->b, depth, columns, packed);
        product.b = packed ? packed : data->b.values + step * data->b.stride + columns.begin;
        product.bias = adds_bias && step == 0 ? data->bias + columns.begin : NULL;
        product.rectifies = rectifies && depth.end == plan->depth;
        const int64_t b_panel = packed ? PANEL * product.depth : PANEL;
        float *sums = columns.begin == 0 ? data->row_sums : NULL;
        if (!plan->in_bf16 && is_worth_copying(data->a, columns)) {
            multiply_copied_bands(product, b_panel, sums ? sums + rows.begin : NULL);
            continue;
        }
        if (sums)
            sum_rows(data->a, rows, depth, sums, product.accumulate);
        if (plan->in_bf16)
            gemm_rounded(&product, b_panel);
        else
            gemm_panels(product, b_panel);
    }
    if (plan->resident)
        *filled = 1;
    if (!rectifies)
        epilogue_finish(data->epilogue, adds_bias ? NULL : data->bias, plan->columns, rows, columns);
}

static void multiply_paired_block(const void *context, int64_t index, int thread) {
    const Matmul *plan = ((const Product *)context)->plan;
    const MatmulOperands *data = ((const Product *)context)->operands;
    const int64_t column_blocks = divide_up(plan->columns, plan->column_block);
    const Range rows = chunk_range((Chunks){plan->rows, plan->row_block}, index / column_blocks),
                columns = chunk_range((Chunks){plan->columns, plan->column_block}, index % column_blocks);
    float *a = data->workspace + plan->packed + thread * plan->packed_size,
          *b = a + slabs_size(PAIRED_BAND, plan->depth_block);
    Gemm product = {.columns = columns.end - columns.begin,
                    .a = a,
                    .a_row = data->a.transposed ? 1 : data->a.stride,
                    .a_depth = data->a.transposed ? data->a.stride : 1,
                    .b = b,
                    .c_row = plan->columns};
    for (int64_t step = 0; step < plan->depth; step += plan->depth_block) {
        const Range depth = {step, min64(plan->depth, step + plan->depth_block)};
        product.depth = depth.end - depth.begin;
        product.accumulate = data->accumulate || step > 0;
        product.bias = data->bias && step == 0 ? data->bias + columns.begin : NULL;
        slabs_pack((Matrix){data->b.values, data->b.stride, !data->b.transposed}, columns, depth, b);
        for (int64_t row = rows.begin; row < rows.end; row += PAIRED_BAND) {
            product.rows = min64(PAIRED_BAND, rows.end - row);
            product.c = data->epilogue.out + row * plan->columns + columns.begin;
            const bool is_last = row + PAIRED_BAND >= rows.end;
            product.upcoming_a =
                is_last && depth.end == plan->depth
                    ? NULL
                    : data->a.values + (is_last
                                            ? rows.begin * product.a_row + depth.end * product.a_depth
                                            : (row + PAIRED_BAND) * product.a_row + step * product.a_depth);
            slabs_pack(data->a, (Range){row, row + product.rows}, depth, a);
            for (int64_t i = 0; data->row_sums && columns.begin == 0 && i < product.rows; i++)
                data->row_sums[row + i] =
                    slab_sum(a, i, product.depth) + (product.accumulate ? data->row_sums[row + i] : 0);
            gemm_paired(&product);
        }
    }
    epilogue_finish(data->epilogue, NULL, plan->columns, rows, columns);
}

bool matmul(const Matmul *plan, const MatmulOperands *operands) {
    if (!plan->by_library) {
        for (int thread = 0; plan->resident && thread < plan->threads; thread++)
            operands->workspace[plan->packed + thread * plan->packed_size] = 0;
        parallel_for(plan->threads, block_count(plan),
                     plan->in_pairs ? multiply_paired_block : multiply_block, &(Product){plan, operands});
        return true;
    }
    if (!onednn_multiply(plan->rows, plan->columns, plan->depth, operands->a, operands->b,
                         operands->epilogue.out, operands->accumulate))
        return false;
    epilogue_finish_all(operands->epilogue, operands->bias, plan->columns, plan->rows, plan->threads);
    return true;
}
