#include "kernels/cpu/simd/matmul.h"

#include "kernels/cpu/simd/gemm.h"

enum {
    LIBRARY_SIZE = 512, // on every side. Below it, oneDNN's packing and set-up cost more than they save
    DEPTH_BLOCK = 256,
    COLUMN_BLOCK = 256, // with DEPTH_BLOCK, 256 KB of `b`, which stays in L2
    ROW_BLOCK = 384,
    REUSE_TO_PACK = 96, // rows that must share a block of `b` for a copy of it to pay
};

Matmul matmul_plan(CpuCall *call, int64_t rows, int64_t columns, int64_t depth, bool b_transposed) {
    Matmul plan = {rows, columns, depth, .by_library = min64(rows, min64(columns, depth)) >= LIBRARY_SIZE};
    plan.threads = threads_for_flops(call->threads, 2.0 * (double)rows * (double)columns * (double)depth);
    if (plan.by_library)
        return plan;
    plan.depth_block = divide_up(depth, divide_up(depth, DEPTH_BLOCK));
    plan.row_block = divide_up(rows, divide_up(rows, ROW_BLOCK));
    plan.column_block = min64(COLUMN_BLOCK, round_up(columns, PANEL));
    // Smaller blocks until every thread has a few. Splitting columns repeats no packing, so it comes first.
    int64_t wanted = plan.threads > 1 ? 3 * plan.threads : 1;
    while (divide_up(rows, plan.row_block) * divide_up(columns, plan.column_block) < wanted) {
        if (plan.column_block > PANEL)
            plan.column_block -= PANEL;
        else if (plan.row_block > (int64_t)2 * STRIP)
            plan.row_block = divide_up(plan.row_block, 2);
        else
            break;
    }
    plan.packs = b_transposed || (columns > PANEL && plan.row_block >= REUSE_TO_PACK);
    if (plan.packs)
        plan.packed = workspace_reserve(call, plan.threads * plan.depth_block * plan.column_block);
    return plan;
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

typedef struct {
    const Matmul *plan;
    const MatmulOperands *operands;
} Product;

static void multiply_block(const void *context, int64_t index, int thread) {
    const Matmul *plan = ((const Product *)context)->plan;
    const MatmulOperands *data = ((const Product *)context)->operands;
    int64_t column_blocks = divide_up(plan->columns, plan->column_block);
    Range rows = chunk_range((Chunks){plan->rows, plan->row_block}, index / column_blocks);
    Range columns = chunk_range((Chunks){plan->columns, plan->column_block}, index % column_blocks);
    float *packed = data->workspace + plan->packed + thread * plan->depth_block * plan->column_block;
    Gemm product = {.rows = rows.end - rows.begin,
                    .a_row = data->a.transposed ? 1 : data->a.stride,
                    .a_depth = data->a.transposed ? data->a.stride : 1,
                    .b_depth = plan->packs ? panel_width(plan) : data->b.stride,
                    .c_row = plan->columns};
    for (int64_t step = 0; step < plan->depth; step += plan->depth_block) {
        product.depth = min64(plan->depth_block, plan->depth - step);
        product.a = data->a.values + rows.begin * product.a_row + step * product.a_depth;
        product.accumulate = data->accumulate || step > 0;
        if (plan->packs)
            pack(plan, data->b, (Range){step, step + product.depth}, columns, packed);
        for (int64_t column = columns.begin; column < columns.end; column += PANEL) {
            product.columns = min64(PANEL, columns.end - column);
            product.b = plan->packs ? packed + (column - columns.begin) * product.depth
                                    : data->b.values + step * data->b.stride + column;
            product.c = data->epilogue.out + rows.begin * plan->columns + column;
            gemm(&product);
        }
    }
    epilogue_finish(data->epilogue, data->bias, plan->columns, rows, columns);
}

bool matmul(const Matmul *plan, const MatmulOperands *operands) {
    if (!plan->by_library) {
        int64_t blocks =
            divide_up(plan->rows, plan->row_block) * divide_up(plan->columns, plan->column_block);
        parallel_for(plan->threads, blocks, multiply_block, &(Product){plan, operands});
        return true;
    }
    if (!onednn_multiply(plan->rows, plan->columns, plan->depth, operands->a, operands->b,
                         operands->epilogue.out, operands->accumulate))
        return false;
    epilogue_finish_all(operands->epilogue, operands->bias, plan->columns, plan->rows, plan->threads);
    return true;
}
