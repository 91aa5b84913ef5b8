// Convolution through cuDNN, with our own kernels for the bias and the epilogue.
#include <stdlib.h>

#include "kernels/cuda/cudnn_plan.h"

// cuDNN wants weights aligned and in the activations' type, and is given no sums to add to. Where ours are
// otherwise, they or their gradient go through a copy at the start of the workspace.
typedef struct {
    DnnPlan directions[CONV_WEIGHT_GRADIENT + 1];
    bool stages_weights, stages_gradient;
    int64_t library_workspace; // its offset
} Plan;

static bool prepare(CudaCall *call, bool backward) {
    const Op *op = call->op;
    Convolution conv = convolution_of(op, backward);
    Plan *plan = call->plan = calloc(1, sizeof *plan);
    if (!plan)
        return fail("out of memory");
    plan->stages_weights = dtype_is_half(conv.x->dtype) || conv.weight->offset % CUDNN_ALIGNMENT;
    plan->stages_gradient = plan->stages_weights || op->accumulate;
    workspace_reserve(call,
                      plan->stages_gradient ? tensor_count(conv.weight) * dtype_bytes(conv.x->dtype) : 0);
    bool wanted[] = {!backward, backward && op->out[LINEAR_X], backward && op->out[LINEAR_WEIGHT]};
    int64_t library_bytes = 0;
    for (ConvDirection direction = CONV_FORWARD; direction <= CONV_WEIGHT_GRADIENT; direction++) {
        if (!wanted[direction])
            continue;
        if (!dnn_plan_create(&plan->directions[direction], call->device, conv, direction))
            return false;
        library_bytes = max64(library_bytes, plan->directions[direction].workspace_bytes);
        call->algorithm = plan->directions[direction].name;
    }
    plan->library_workspace = workspace_reserve(call, library_bytes);
    call->workspace_bytes = max64(call->workspace_bytes, backward ? cuda_bias_gradient_bytes(op) : 0);
    return true;
}

static void discard(CudaCall *call) {
    Plan *plan = call->plan;
    for (int i = 0; plan && i < COUNT_OF(plan->directions); i++)
        dnn_plan_destroy(&plan->directions[i]);
    free(plan);
}

// Runs a direction that reads the weights, which are input `slot`.
static bool run_with_weights(const CudaCall *call, const Operands *data, ConvDirection direction, int slot,
                             void *x, void *y) {
    const Plan *plan = call->plan;
    void *weights = plan->stages_weights ? data->workspace : data->in[slot];
    return (!plan->stages_weights || cuda_stage(call, data->in[slot], weights, call->op->in[0]->dtype,
                                                tensor_count(call->op->in[slot]))) &&
           dnn_plan_run(&plan->directions[direction], call->device, x, weights, y,
                        (char *)data->workspace + plan->library_workspace);
}

static bool prepare_forward(CudaCall *call) {
    return prepare(call, false);
}

static bool forward(const CudaCall *call, const Operands *data) {
    return run_with_weights(call, data, CONV_FORWARD, LINEAR_WEIGHT, data->in[LINEAR_X], data->out[0]) &&
           cuda_finish(call, data, data->in[LINEAR_BIAS]);
}

const CudaKernel conv_kernel = {"conv", forward, prepare_forward, discard};

static bool prepare_backward(CudaCall *call) {
    return prepare(call, true);
}

static bool weight_gradient(const CudaCall *call, const Operands *data) {
    const Plan *plan = call->plan;
    const Op *op = call->op;
    void *gradient = plan->stages_gradient ? data->workspace : data->out[LINEAR_WEIGHT];
    return dnn_plan_run(&plan->directions[CONV_WEIGHT_GRADIENT], call->device, data->in[LINEAR_BACKWARD_X],
                        gradient, data->in[LINEAR_BACKWARD_DY],
                        (char *)data->workspace + plan->library_workspace) &&
           (!plan->stages_gradient ||
            cuda_unstage(call, gradient, op->in[LINEAR_BACKWARD_DY]->dtype, data->out[LINEAR_WEIGHT],
                         tensor_count(op->out[LINEAR_WEIGHT]), op->accumulate));
}

static bool backward(const CudaCall *call, const Operands *data) {
    if (!cuda_bias_gradient(call, data) || (data->out[LINEAR_WEIGHT] && !weight_gradient(call, data)))
        return false;
    return !data->out[LINEAR_X] || (run_with_weights(call, data, CONV_DATA_GRADIENT, LINEAR_BACKWARD_WEIGHT,
                                                     data->out[LINEAR_X], data->in[LINEAR_BACKWARD_DY]) &&
                                    cuda_finish(call, data, NULL));
}

const CudaKernel conv_backward_kernel = {"conv_backward", backward, prepare_backward, discard};
