#include "kernels/cpu/simd/conv.h"

#include "core/ops/conv_transpose.h"
#include "kernels/cpu/onednn.h"
#include "kernels/cpu/simd/column_sums.h"

typedef struct {
    const OneDnnConv *library;
    Convolution conv;
    ConvDirection direction;
    int threads;
    ColumnSums bias;
    int64_t fresh_gradient; // in the workspace, because the library cannot accumulate
} LibraryPlan;

static bool run_library(const void *context, const ConvOperands *data) {
    const LibraryPlan *plan = context;
    bool to_weight = plan->direction == CONV_WEIGHT_GRADIENT, forward = plan->direction == CONV_FORWARD;
    float *weight = to_weight && data->accumulate ? data->workspace + plan->fresh_gradient : data->weight;
    if (!onednn_conv_run(plan->library, data->x, weight, data->y, data->workspace))
        return false;
    const Tensor *result = forward ? plan->conv.y : plan->conv.x;
    if (!to_weight)
        epilogue_finish_all(data->epilogue, data->bias, tensor_width(result), tensor_rows(result),
                            plan->threads);
    if (weight != data->weight)
        sum_parts(data->weight, weight, tensor_count(plan->conv.weight), 0, 1, true, plan->threads);
    if (to_weight && data->bias)
        store_gradient(data->bias, column_sums(&plan->bias, data->workspace, data->y, NULL, NULL, NULL).sums,
                       plan->bias.width, data->accumulate);
    return true;
}

static bool library_plan(CpuCall *call, Convolution conv, ConvDirection direction, ConvMethod *method) {
    LibraryPlan plan = {onednn_conv_prepare(call, conv, direction), conv, direction, call->threads};
    if (!plan.library)
        return false;
    if (direction == CONV_WEIGHT_GRADIENT) {
        plan.bias = column_sums_plan(call, tensor_rows(conv.y), tensor_width(conv.y));
        plan.fresh_gradient = workspace_reserve(call, call->op->accumulate ? tensor_count(conv.weight) : 0);
    }
    *method =
        (ConvMethod){run_library, pool_copy(&call->pool, &plan, sizeof plan), onednn_conv_name(plan.library)};
    return method->plan != NULL;
}

// The directions of one call run one after the other, so each may use the whole workspace.
static bool choose_method(CpuCall *call, Convolution conv, ConvDirection direction, ConvMethod *method) {
    ConvPlanner *const planners[] = {winograd_plan,       winograd_weights_plan, patches_plan,
                                     sliding_plan,        depthwise_plan,        direct_plan,
                                     direct_weights_plan, library_plan};
    int64_t earlier_bytes = call->workspace_bytes;
    call->workspace_bytes = 0;
    for (int i = 0; !method->run; i++)
        if (!planners[i](call, conv, direction, method))
            return false;
    call->workspace_bytes = max64(call->workspace_bytes, earlier_bytes);
    return true;
}

// A transposed convolution swaps x with y, and so the forward direction with the data gradient.
static bool is_transposed(const Op *op) {
    return op->type == &conv_transpose_op || op->type == &conv_transpose_backward_op;
}

static ConvOperands operands_for(const Op *op, float *input, float *weight, float *output,
                                 const Operands *data) {
    return (ConvOperands){is_transposed(op) ? output : input, weight,
                          is_transposed(op) ? input : output, .accumulate = op->accumulate,
                          .workspace = data->workspace,       .norm_map = data->in[MAP_OF_X]};
}

// The direction that makes out[0].
typedef struct {
    ConvMethod method;
    ColumnSums sums; // for totals that the method does not make
} ResultPlan;

static bool plan_result(CpuCall *call, Convolution conv, ConvDirection direction, ResultPlan *plan) {
    const Tensor *result = call->op->out[0];
    if (!choose_method(call, conv, direction, &plan->method))
        return false;
    if (call->op->out[OP_TOTALS] && !plan->method.makes_totals)
        plan->sums = column_sums_plan(call, tensor_rows(result), tensor_width(result));
    return true;
}

static void take_totals(const ColumnSums *plan, Totals totals) {
    const float *x = totals.partner ? totals.partner : totals.values; // its first row is the origin
    const ColumnTotals centred =
        column_sums(plan, totals.workspace, totals.values, totals.partner ? NULL : x, x, x);
    for (int64_t c = 0; c < plan->width; c++) {
        const Sums whole =
            uncentred((Sums){centred.sums[c], centred.products[c]}, x[c], plan->rows.count, totals.partner);
        totals.out[c] = whole.values;
        totals.out[plan->width + c] = whole.products;
    }
}

static bool make_result(const ResultPlan *plan, const Op *op, const Operands *data, ConvOperands operands) {
    operands.epilogue = epilogue_of(op, data);
    operands.totals = totals_of(data);
    if (!plan->method.run(plan->method.plan, &operands))
        return false;
    if (plan->sums.width)
        take_totals(&plan->sums, operands.totals);
    return true;
}

static bool forward_with_prologue(const CpuCall *call, const Operands *data, const Prologue *prologue) {
    ConvOperands y = operands_for(call->op, data->in[LINEAR_X], data->in[LINEAR_WEIGHT], data->out[0], data);
    y.bias = data->in[LINEAR_BIAS];
    y.prologue = prologue;
    return make_result(call->plan, call->op, data, y);
}

static bool forward(const CpuCall *call, const Operands *data) {
    return forward_with_prologue(call, data, NULL);
}

static bool prepare_forward(CpuCall *call) {
    bool transposed = is_transposed(call->op);
    Convolution conv = (transposed ? convolution_transposed_by : convolution_of)(call->op, false);
    ResultPlan *plan = POOL_NEW(&call->pool, ResultPlan, 1);
    if (!plan || !plan_result(call, conv, transposed ? CONV_DATA_GRADIENT : CONV_FORWARD, plan))
        return false;
    call->plan = plan;
    call->algorithm = plan->method.name;
    call->run_with_prologue = plan->method.takes_prologue ? forward_with_prologue : NULL;
    return true;
}

static bool forward_applies_maps(const Op *op) {
    return winograd_suits(convolution_of(op, false), CONV_FORWARD);
}

const CpuKernel conv_kernel = {&conv_op, forward, prepare_forward, forward_applies_maps};
const CpuKernel conv_transpose_kernel = {&conv_transpose_op, forward, prepare_forward};

// A layer's weight and bias are trained or fixed together, so the bias gradient rides with the weight's. A
// transposed convolution's belongs to the other side, and is summed apart.
typedef struct {
    ResultPlan x;
    ConvMethod weight;
    ColumnSums transposed_bias;
} BackwardPlan;

// The data gradient goes last, so that the next op finds it in the cache.
static bool backward_with_prologue(const CpuCall *call, const Operands *data, const Prologue *prologue) {
    const BackwardPlan *plan = call->plan;
    const Op *op = call->op;
    float *dy = data->in[LINEAR_BACKWARD_DY], *dbias = data->out[LINEAR_BIAS];
    ConvOperands weight = operands_for(op, data->in[LINEAR_BACKWARD_X], data->out[LINEAR_WEIGHT], dy, data);
    ConvOperands x = operands_for(op, data->out[LINEAR_X], data->in[LINEAR_BACKWARD_WEIGHT], dy, data);
    weight.prologue = prologue;
    if (dbias && is_transposed(op))
        store_gradient(dbias, column_sums(&plan->transposed_bias, data->workspace, dy, NULL, NULL, NULL).sums,
                       plan->transposed_bias.width, op->accumulate);
    else
        weight.bias = dbias;
    return (!plan->weight.run || plan->weight.run(plan->weight.plan, &weight)) &&
           (!data->out[LINEAR_X] || make_result(&plan->x, op, data, x));
}

static bool backward(const CpuCall *call, const Operands *data) {
    return backward_with_prologue(call, data, NULL);
}

static bool prepare_backward(CpuCall *call) {
    bool transposed = is_transposed(call->op);
    Convolution conv = (transposed ? convolution_transposed_by : convolution_of)(call->op, true);
    BackwardPlan *plan = POOL_NEW(&call->pool, BackwardPlan, 1);
    if (!plan)
        return false;
    if (transposed && call->op->out[LINEAR_BIAS])
        plan->transposed_bias = column_sums_plan(call, tensor_rows(conv.x), tensor_width(conv.x));
    if ((call->op->out[LINEAR_X] &&
         !plan_result(call, conv, transposed ? CONV_FORWARD : CONV_DATA_GRADIENT, &plan->x)) ||
        (call->op->out[LINEAR_WEIGHT] && !choose_method(call, conv, CONV_WEIGHT_GRADIENT, &plan->weight)))
        return false;
    call->plan = plan;
    call->run_with_prologue = plan->weight.takes_prologue && !transposed ? backward_with_prologue : NULL;
    const char *for_x = plan->x.method.name, *for_weight = plan->weight.name;
    call->algorithm = for_x ? for_x : for_weight;
    if (for_x && for_weight && strcmp(for_x, for_weight) != 0)
        call->algorithm = pool_format(&call->pool, "%s + %s", for_x, for_weight);
    return call->algorithm != NULL;
}

static bool backward_applies_maps(const Op *op) {
    const Convolution conv = convolution_of(op, true);
    return (!op->out[LINEAR_X] || winograd_suits(conv, CONV_DATA_GRADIENT)) &&
           (!op->out[LINEAR_WEIGHT] || winograd_suits(conv, CONV_WEIGHT_GRADIENT));
}

const CpuKernel conv_backward_kernel = {&conv_backward_op, backward, prepare_backward, backward_applies_maps};
const CpuKernel conv_transpose_backward_kernel = {&conv_transpose_backward_op, backward, prepare_backward};
