#include "core/ops/dense.h"

#include "kernels/cpu/simd/column_sums.h"
#include "kernels/cpu/simd/matmul.h"

static const char *algorithm_of(const Matmul *plan) {
    return plan->by_library ? "oneDNN sgemm" : "product";
}

static bool prepare_forward(CpuCall *call) {
    const Tensor *x = call->op->in[LINEAR_X];
    Matmul plan = matmul_plan(call, tensor_rows(x), tensor_width(call->op->out[0]), tensor_width(x), true);
    call->algorithm = algorithm_of(&plan);
    call->plan = pool_copy(&call->pool, &plan, sizeof plan);
    return call->plan != NULL;
}

static bool forward(const CpuCall *call, const Operands *data) {
    const Matmul *plan = call->plan;
    return matmul(plan, &(MatmulOperands){.a = {data->in[LINEAR_X], plan->depth},
                                          .b = {data->in[LINEAR_WEIGHT], plan->depth, true},
                                          .bias = data->in[LINEAR_BIAS],
                                          .epilogue = epilogue_of(call->op, data),
                                          .workspace = data->workspace});
}

const CpuKernel dense_kernel = {&dense_op, forward, prepare_forward};

typedef struct {
    Matmul x, weight;
    ColumnSums bias;
} BackwardPlan;

static bool prepare_backward(CpuCall *call) {
    const Tensor *dy = call->op->in[LINEAR_BACKWARD_DY];
    int64_t rows = tensor_rows(dy), units = tensor_width(dy),
            features = tensor_width(call->op->in[LINEAR_BACKWARD_X]);
    BackwardPlan plan;
    plan.x = matmul_plan(call, rows, features, units, false);
    plan.weight = matmul_plan(call, units, features, rows, false);
    plan.bias = column_sums_plan(call, rows, units);
    call->algorithm = algorithm_of(&plan.weight);
    call->plan = pool_copy(&call->pool, &plan, sizeof plan);
    return call->plan != NULL;
}

static bool backward(const CpuCall *call, const Operands *data) {
    const BackwardPlan *plan = call->plan;
    const float *dy = data->in[LINEAR_BACKWARD_DY];
    int64_t units = plan->x.depth, features = plan->x.columns;
    const bool sums_on_the_way = data->out[LINEAR_WEIGHT] && !plan->weight.by_library;
    if (data->out[LINEAR_BIAS] && !sums_on_the_way)
        store_gradient(data->out[LINEAR_BIAS],
                       column_sums(&plan->bias, data->workspace, dy, NULL, NULL, NULL).sums, units,
                       call->op->accumulate);
    MatmulOperands weight = {.a = {dy, units, true},
                             .b = {data->in[LINEAR_BACKWARD_X], features},
                             .epilogue = {data->out[LINEAR_WEIGHT]},
                             .row_sums = sums_on_the_way ? data->out[LINEAR_BIAS] : NULL,
                             .accumulate = call->op->accumulate,
                             .workspace = data->workspace};
    MatmulOperands x = {.a = {dy, units},
                        .b = {data->in[LINEAR_BACKWARD_WEIGHT], features},
                        .epilogue = epilogue_of(call->op, data),
                        .workspace = data->workspace};
    return (!data->out[LINEAR_WEIGHT] || matmul(&plan->weight, &weight)) &&
           (!data->out[LINEAR_X] || matmul(&plan->x, &x));
}

const CpuKernel dense_backward_kernel = {&dense_backward_op, backward, prepare_backward};
