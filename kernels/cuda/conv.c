// Convolution through cuDNN, with our own kernels for the bias and the epilogue. A transposed convolution
// swaps x with y, and so the forward direction with the data gradient.
#include <stdlib.h>

#include "kernels/cuda/cudnn_plan.h"

// cuDNN wants weights aligned and in the activations' type, and is given no sums to add to. Where ours are
// otherwise, they or their gradient go through a copy at the start of the workspace.
typedef struct {
    DnnPlan directions[CONV_WEIGHT_GRADIENT + 1];
    bool transposed, stages_weights, stages_gradient;
    int64_t library_workspace; // its offset
} Plan;

static ConvDirection data_direction(const Plan *plan, bool backward) {
    return backward == plan->transposed ? CONV_FORWARD : CONV_DATA_GRADIENT;
}

static bool prepare(CudaCall *call, bool transposed, bool backward) {
    const Op *op = call->op;
    Convolution conv = (transposed ? convolution_transposed_by : convolution_of)(op, backward);
    Plan *plan = call->plan = calloc(1, sizeof *plan);
    if (!plan)
        return fail("out of memory");
    plan->transposed = transposed;
    plan->stages_weights = dtype_is_half(conv.x->dtype) || conv.weight->offset % CUDNN_ALIGNMENT;
    plan->stages_gradient = plan->stages_weights || op->accumulate;
    workspace_reserve(call,
                      plan->stages_gradient ? tensor_count(conv.weight) * dtype_bytes(conv.x->dtype) : 0);
    bool wanted[] = {false, false, backward && op->out[LINEAR_WEIGHT]};
    wanted[data_direction(plan, backward)] = op->out[0] != NULL;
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

// `input` and `output` are the forward op's, or their gradients.
static bool run_direction(const CudaCall *call, const Operands *data, ConvDirection direction, void *input,
                          void *weights, void *output) {
    const Plan *plan = call->plan;
    return dnn_plan_run(&plan->directions[direction], call->device, plan->transposed ? output : input,
                        weights, plan->transposed ? input : output,
                        (char *)data->workspace + plan->library_workspace);
}

static bool run_with_weights(const CudaCall *call, const Operands *data, bool backward, void *input,
                             void *output) {
    const Plan *plan = call->plan;
    int slot = backward ? LINEAR_BACKWARD_WEIGHT : LINEAR_WEIGHT;
    void *weights = plan->stages_weights ? data->workspace : data->in[slot];
    return (!plan->stages_weights || cuda_stage(call, data->in[slot], weights, call->op->in[0]->dtype,
                                                tensor_count(call->op->in[slot]))) &&
           run_direction(call, data, data_direction(plan, backward), input, weights, output);
}

static bool forward(const CudaCall *call, const Operands *data) {
    return run_with_weights(call, data, false, data->in[LINEAR_X], data->out[0]) &&
           cuda_finish(call, data, data->in[LINEAR_BIAS]);
}

static bool weight_gradient(const CudaCall *call, const Operands *data) {
    const Plan *plan = call->plan;
    const Op *op = call->op;
    void *gradient = plan->stages_gradient ? data->workspace : data->out[LINEAR_WEIGHT];
    return run_direction(call, data, CONV_WEIGHT_GRADIENT, data->in[LINEAR_BACKWARD_X], gradient,
                         data->in[LINEAR_BACKWARD_DY]) &&
           (!plan->stages_gradient ||
            cuda_unstage(call, gradient, op->in[LINEAR_BACKWARD_DY]->dtype, data->out[LINEAR_WEIGHT],
                         tensor_count(op->out[LINEAR_WEIGHT]), op->accumulate));
}

static bool backward(const CudaCall *call, const Operands *data) {
    if (!cuda_bias_gradient(call, data) || (data->out[LINEAR_WEIGHT] && !weight_gradient(call, data)))
        return false;
    return !data->out[LINEAR_X] ||
           (run_with_weights(call, data, true, data->out[LINEAR_X], data->in[LINEAR_BACKWARD_DY]) &&
            cuda_finish(call, data, NULL));
}

static bool prepare_forward(CudaCall *call) {
    return prepare(call, false, false);
}

static bool prepare_backward(CudaCall *call) {
    return prepare(call, false, true);
}

static bool prepare_transposed_forward(CudaCall *call) {
    return prepare(call, true, false);
}

static bool prepare_transposed_backward(CudaCall *call) {
    return prepare(call, true, true);
}

const CudaKernel conv_kernel = {"conv", forward, prepare_forward, discard};
const CudaKernel conv_backward_kernel = {"conv_backward", backward, prepare_backward, discard};
const CudaKernel conv_transpose_kernel = {"conv_transpose", forward, prepare_transposed_forward, discard};
const CudaKernel conv_transpose_backward_kernel = {"conv_transpose_backward", backward,
                                                   prepare_transposed_backward, discard};
