#include "core/ops/dense.h"

#include "kernels/cpu/simd/column_sums.h"
#include "kernels/cpu/simd/live_rows.h"
#include "kernels/cpu/simd/matvec.h"
#include "kernels/cpu/simd/narrow.h"

static const char *algorithm_of(const Matmul *plan) {
    return plan->by_library ? "oneDNN sgemm"
           : plan->in_bf16  ? "bf16 product"
           : plan->in_pairs ? "paired product"
                            : "product";
}

static Matmul plan_product(CpuCall *call, int64_t rows, int64_t columns, int64_t depth, bool b_transposed) {
    const DenseAttributes *attributes = call->op->attributes;
    return (attributes && attributes->reads_states ? matmul_plan_for_states
                                                   : matmul_plan)(call, rows, columns, depth, b_transposed);
}

// Offsets in the workspace, for the rows of padded sequences that are not zeros.
typedef struct {
    bool planned;
    int64_t places, x, y; // [rows], [rows, features] and [rows, units]
} Compact;

static Compact compact_plan(CpuCall *call, int64_t rows, int64_t features, int64_t units) {
    const DenseAttributes *attributes = call->op->attributes;
    Compact compact = {attributes && attributes->padded};
    if (compact.planned) {
        compact.places = workspace_reserve(call, rows);
        compact.x = workspace_reserve(call, rows * features);
        compact.y = workspace_reserve(call, rows * units);
    }
    return compact;
}

static LiveRows live_rows_in(const CpuCall *call, const Compact *compact, float *workspace) {
    return (LiveRows){compact->planned ? (void *)(workspace + compact->places) : NULL,
                      tensor_rows(call->op->in[0]), .threads = call->threads};
}

typedef struct {
    enum { BY_MATMUL, BY_MATVEC, BY_NARROW_PRODUCT } method;
    Matmul y;
    Compact compact;
} ForwardPlan;

static bool prepare_forward(CpuCall *call) {
    const Tensor *x = call->op->in[LINEAR_X];
    const int64_t rows = tensor_rows(x), features = tensor_width(x), units = tensor_width(call->op->out[0]);
    ForwardPlan plan = {.y = {rows, units, features}, .compact = compact_plan(call, rows, features, units)};
    plan.method = suits_matvec(rows, features)                                     ? BY_MATVEC
                  : suits_narrow_product(units, features) && !plan.compact.planned ? BY_NARROW_PRODUCT
                                                                                   : BY_MATMUL;
    if (plan.method == BY_MATMUL)
        plan.y = plan_product(call, rows, units, features, true);
    call->algorithm = plan.method == BY_MATMUL ? algorithm_of(&plan.y) : "dot products";
    call->plan = pool_copy(&call->pool, &plan, sizeof plan);
    return call->plan != NULL;
}

// The product for only the live rows, which `operands.a` holds. It goes through `result` to the epilogue.
static bool multiply_live(const Matmul *plan, MatmulOperands operands, const LiveRows *live, float *result) {
    const Matmul shorter = matmul_shortened(plan, live->count, plan->depth);
    if (!matmul(&shorter, &(MatmulOperands){operands.a, operands.b, .epilogue.out = result,
                                            .workspace = operands.workspace}))
        return false;
    live_rows_scatter(live, result, plan->columns, operands.bias, operands.epilogue);
    return true;
}

static bool forward(const CpuCall *call, const Operands *data) {
    const ForwardPlan *plan = call->plan;
    float *workspace = data->workspace;
    const int64_t features = plan->y.depth;
    MatmulOperands y = {.a = {data->in[LINEAR_X], features},
                        .b = {data->in[LINEAR_WEIGHT], features, true},
                        .bias = data->in[LINEAR_BIAS],
                        .epilogue = epilogue_of(call->op, data),
                        .workspace = workspace};
    LiveRows live = live_rows_in(call, &plan->compact, workspace);
    const int32_t *lengths = data->in[DENSE_LENGTHS];
    if (plan->method == BY_MATVEC) {
        matvec(plan->y.rows, plan->y.columns, features, &y, call->threads);
        return true;
    }
    if (plan->method == BY_NARROW_PRODUCT) {
        narrow_product(plan->y.rows, plan->y.columns, features, &y, call->threads);
        return true;
    }
    if (!plan->compact.planned ||
        !(lengths ? live_rows_within(&live, lengths, call->op->in[LINEAR_X]->shape.dims[1])
                  : live_rows_find(&live, y.a.values, features)))
        return matmul(&plan->y, &y);
    live_rows_gather(&live, y.a.values, features, workspace + plan->compact.x);
    y.a.values = workspace + plan->compact.x;
    return multiply_live(&plan->y, y, &live, workspace + plan->compact.y);
}

const CpuKernel dense_kernel = {&dense_op, forward, prepare_forward};

typedef struct {
    Matmul x, weight;
    ColumnSums bias;
    Compact compact;
} BackwardPlan;

static bool prepare_backward(CpuCall *call) {
    const Tensor *dy = call->op->in[LINEAR_BACKWARD_DY];
    int64_t rows = tensor_rows(dy), units = tensor_width(dy),
            features = tensor_width(call->op->in[LINEAR_BACKWARD_X]);
    BackwardPlan plan;
    plan.x = plan_product(call, rows, features, units, false);
    plan.weight = plan_product(call, units, features, rows, false);
    plan.bias = column_sums_plan(call, rows, units);
    plan.compact = compact_plan(call, rows, features, units);
    call->algorithm = algorithm_of(&plan.weight);
    call->plan = pool_copy(&call->pool, &plan, sizeof plan);
    return call->plan != NULL;
}

static bool backward(const CpuCall *call, const Operands *data) {
    const BackwardPlan *plan = call->plan;
    const float *dy = data->in[LINEAR_BACKWARD_DY];
    float *workspace = data->workspace;
    int64_t units = plan->x.depth, features = plan->x.columns;
    const bool sums_on_the_way = data->out[LINEAR_WEIGHT] && !plan->weight.by_library;
    if (data->out[LINEAR_BIAS] && !sums_on_the_way)
        store_gradient(data->out[LINEAR_BIAS], column_sums(&plan->bias, workspace, dy, NULL, NULL, NULL).sums,
                       units, call->op->accumulate);
    MatmulOperands weight = {.a = {dy, units, true},
                             .b = {data->in[LINEAR_BACKWARD_X], features},
                             .epilogue = {data->out[LINEAR_WEIGHT]},
                             .row_sums = sums_on_the_way ? data->out[LINEAR_BIAS] : NULL,
                             .accumulate = call->op->accumulate,
                             .workspace = workspace};
    MatmulOperands x = {.a = {dy, units},
                        .b = {data->in[LINEAR_BACKWARD_WEIGHT], features},
                        .epilogue = epilogue_of(call->op, data),
                        .workspace = workspace};
    LiveRows live = live_rows_in(call, &plan->compact, workspace);
    if (!plan->compact.planned || !live_rows_find(&live, dy, units))
        return (!data->out[LINEAR_WEIGHT] || matmul(&plan->weight, &weight)) &&
               (!data->out[LINEAR_X] || matmul(&plan->x, &x));

    // The copy of x has served by the time that its place takes x's gradient.
    float *live_x = workspace + plan->compact.x, *live_dy = workspace + plan->compact.y;
    live_rows_gather(&live, dy, units, live_dy);
    if (data->out[LINEAR_WEIGHT])
        live_rows_gather(&live, weight.b.values, features, live_x);
    x.a.values = weight.a.values = live_dy;
    weight.b.values = live_x;
    const Matmul shallower = matmul_shortened(&plan->weight, units, live.count);
    return (!data->out[LINEAR_WEIGHT] || matmul(&shallower, &weight)) &&
           (!data->out[LINEAR_X] || multiply_live(&plan->x, x, &live, live_x));
}

const CpuKernel dense_backward_kernel = {&dense_backward_op, backward, prepare_backward};
