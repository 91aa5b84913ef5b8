#include "kernels/cpu/simd/conv.h"

#include "kernels/cpu/simd/column_sums.h"

typedef struct {
    float *gradient;
    const float *partials;
    int64_t stride, parts;
    bool accumulate;
    Chunks values;
} PartSum;

static void sum_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const PartSum job = *(const PartSum *)context;
    Range range = chunk_range(job.values, index);
    for (int64_t i = range.begin; i < range.end; i += LANES) {
        Lanes lanes = first_lanes(range.end - i);
        Vec sum = job.accumulate ? load_some(job.gradient + i, lanes) : splat(0);
        for (int64_t part = 0; part < job.parts; part++)
            sum += load_some(job.partials + part * job.stride + i, lanes);
        store_some(job.gradient + i, sum, lanes);
    }
}

void sum_parts(float *gradient, const float *partials, int64_t count, int64_t stride, int64_t parts,
               bool accumulate, int threads) {
    PartSum job = {gradient, partials, stride, parts, accumulate, chunks_of(count, 4)};
    parallel_for(threads_for_values(threads, count * parts), job.values.tasks, sum_chunk, &job);
}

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
        epilogue_finish_all(data->epilogue, forward ? data->bias : NULL, tensor_width(result),
                            tensor_rows(result), plan->threads);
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
static bool choose_method(CpuCall *call, ConvDirection direction, ConvMethod *method) {
    ConvPlanner *const planners[] = {winograd_plan, winograd_weights_plan, patches_plan, library_plan};
    Convolution conv = convolution_of(call->op, direction != CONV_FORWARD);
    int64_t earlier_bytes = call->workspace_bytes;
    call->workspace_bytes = 0;
    for (int i = 0; !method->run; i++)
        if (!planners[i](call, conv, direction, method))
            return false;
    call->workspace_bytes = max64(call->workspace_bytes, earlier_bytes);
    return true;
}

static bool prepare_forward(CpuCall *call) {
    ConvMethod *method = POOL_NEW(&call->pool, ConvMethod, 1);
    if (!method || !choose_method(call, CONV_FORWARD, method))
        return false;
    call->plan = method;
    call->algorithm = method->name;
    return true;
}

static bool forward(const CpuCall *call, const Operands *data) {
    const ConvMethod *method = call->plan;
    return method->run(method->plan, &(ConvOperands){data->in[LINEAR_X], data->in[LINEAR_WEIGHT],
                                                     data->out[0], data->in[LINEAR_BIAS],
                                                     epilogue_of(call->op, data), false, data->workspace});
}

const CpuKernel conv_kernel = {&conv_op, forward, prepare_forward};

typedef struct {
    ConvMethod x, weight;
} BackwardPlan;

// A layer's weight and bias are trained or fixed together, so the bias gradient rides with the weight's.
static bool prepare_backward(CpuCall *call) {
    BackwardPlan *plan = POOL_NEW(&call->pool, BackwardPlan, 1);
    if (!plan || (call->op->out[LINEAR_X] && !choose_method(call, CONV_DATA_GRADIENT, &plan->x)) ||
        (call->op->out[LINEAR_WEIGHT] && !choose_method(call, CONV_WEIGHT_GRADIENT, &plan->weight)))
        return false;
    call->plan = plan;
    call->algorithm = plan->x.run ? plan->x.name : plan->weight.name;
    if (plan->x.run && plan->weight.run && strcmp(plan->x.name, plan->weight.name) != 0)
        call->algorithm = pool_format(&call->pool, "%s + %s", plan->x.name, plan->weight.name);
    return call->algorithm != NULL;
}

// The data gradient goes last, so that the next op finds it in the cache.
static bool backward(const CpuCall *call, const Operands *data) {
    const BackwardPlan *plan = call->plan;
    float *dy = data->in[LINEAR_BACKWARD_DY];
    ConvOperands weight = {
        data->in[LINEAR_BACKWARD_X], data->out[LINEAR_WEIGHT],           dy,
        data->out[LINEAR_BIAS],      .accumulate = call->op->accumulate, .workspace = data->workspace};
    ConvOperands x = {data->out[LINEAR_X], data->in[LINEAR_BACKWARD_WEIGHT], dy,
                      .epilogue = epilogue_of(call->op, data), .workspace = data->workspace};
    return (!plan->weight.run || plan->weight.run(plan->weight.plan, &weight)) &&
           (!plan->x.run || plan->x.run(plan->x.plan, &x));
}

const CpuKernel conv_backward_kernel = {&conv_backward_op, backward, prepare_backward};
