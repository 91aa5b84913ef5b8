// One product of a convolution, through cuDNN. A transposed convolution swaps x with y, and so the forward
// direction with the data gradient.
#include <stdio.h>
#include <stdlib.h>

#include "kernels/cuda/cudnn_plan.h"

// Where one of cuDNN's tensors is among the op's operands. It goes through a copy in the workspace if it is
// padded, or is a gradient of another type or one to add to.
typedef struct {
    int operand;
    bool is_staged;
    Tensor staged;
} Role;

typedef struct {
    DnnPlan dnn;
    Role roles[DNN_BIAS];
    int64_t library_workspace; // its offset
    char name[64];
} Plan;

static bool is_transposed(const Op *op) {
    return strncmp(op->type->name, "conv_transpose", strlen("conv_transpose")) == 0;
}

static bool is_convolution(const Op *op) {
    return op->type->is_linear && strncmp(op->type->name, "conv", strlen("conv")) == 0;
}

static Convolution convolution_in(const Op *op) {
    return (is_transposed(op) ? convolution_transposed_by : convolution_of)(op, !op->type->gradient);
}

static ConvDirection assign_roles(const Op *op, Role roles[DNN_BIAS]) {
    const bool forward = op->type->gradient, transposed = is_transposed(op);
    roles[transposed ? DNN_Y : DNN_X].operand = forward      ? LINEAR_X
                                                : op->out[0] ? OP_INPUTS + LINEAR_X
                                                             : LINEAR_BACKWARD_X;
    roles[DNN_WEIGHT].operand = forward      ? LINEAR_WEIGHT
                                : op->out[0] ? LINEAR_BACKWARD_WEIGHT
                                             : OP_INPUTS + LINEAR_WEIGHT;
    roles[transposed ? DNN_X : DNN_Y].operand = forward ? OP_INPUTS : LINEAR_BACKWARD_DY;
    return !op->out[0] ? CONV_WEIGHT_GRADIENT : forward != transposed ? CONV_FORWARD : CONV_DATA_GRADIENT;
}

static Shape padded_shape(Shape shape, int role) {
    shape.dims[3] = (int)round_up(shape.dims[3], 8);
    shape.dims[0] = role == DNN_WEIGHT ? (int)round_up(shape.dims[0], 8) : shape.dims[0];
    return shape;
}

// `choice` is NULL for the plain kernel. A second op is the bias.
static bool prepare_with(CudaCall *call, const DnnChoice *choice, bool pads) {
    const Op *op = call->op;
    Plan *plan = call->plan = calloc(1, sizeof *plan);
    if (!plan)
        return fail("out of memory");
    DnnProblem problem = {.window = convolution_in(op).window,
                          .direction = assign_roles(op, plan->roles),
                          .dtype = op->in[0]->dtype,
                          .has_bias = call->op_count > 1,
                          .has_relu = call->op_count > 1 && op[1].activation.kind == ACTIVATION_RELU};
    for (int index = 0; index < DNN_BIAS; index++) {
        Role *role = &plan->roles[index];
        const Tensor *own = op_operand(op, role->operand);
        problem.shapes[index] = pads ? padded_shape(own->shape, index) : own->shape;
        role->staged = (Tensor){problem.shapes[index], problem.dtype};
        role->is_staged = tensor_count(&role->staged) != tensor_count(own) || own->dtype != problem.dtype ||
                          (op->accumulate && role->operand >= OP_INPUTS);
        role->staged.offset = workspace_reserve(call, role->is_staged ? tensor_bytes(&role->staged) : 0);
    }
    if (!(choice ? dnn_plan_chosen(&plan->dnn, call->device, &problem, *choice)
                 : dnn_plan_any(&plan->dnn, call->device, &problem)))
        return false;
    plan->library_workspace = workspace_reserve(call, plan->dnn.workspace_bytes);
    snprintf(plan->name, sizeof plan->name, choice ? "%s: engine %d" : "%s engine %d",
             choice ? call->algorithm : "cuDNN", plan->dnn.engine);
    call->algorithm = plan->name;
    return true;
}

static void discard(CudaCall *call) {
    Plan *plan = call->plan;
    if (plan)
        dnn_plan_destroy(&plan->dnn);
    free(plan);
}

static void *address_of(const Operands *data, int operand) {
    return operand < OP_INPUTS ? data->in[operand] : data->out[operand - OP_INPUTS];
}

static bool run(const CudaCall *call, const Operands *data) {
    const Plan *plan = call->plan;
    const Op *op = call->op;
    char *workspace = data->workspace;
    void *tensors[DNN_ROLES] = {0};
    const Role *result = NULL;
    for (const Role *role = plan->roles; role < plan->roles + DNN_BIAS; role++) {
        void *own = address_of(data, role->operand),
             *used = role->is_staged ? workspace + role->staged.offset : own;
        tensors[role - plan->roles] = used;
        if (role->operand >= OP_INPUTS)
            result = role->is_staged ? role : NULL;
        else if (role->is_staged &&
                 !cuda_convert(call, own, op->in[role->operand], used, &role->staged, false))
            return false;
    }
    if (call->op_count > 1) {
        tensors[DNN_BIAS] = library_bias(&data[1]);
        tensors[DNN_Y] = data[1].out[0];
    }
    return dnn_plan_run(&plan->dnn, call, tensors, workspace + plan->library_workspace) &&
           (!result ||
            cuda_convert(call, workspace + result->staged.offset, &result->staged,
                         address_of(data, result->operand), op_operand(op, result->operand), op->accumulate));
}

static bool prepare_plain(CudaCall *call) {
    return prepare_with(call, NULL, false);
}

const CudaKernel conv_kernel = {"conv", run, prepare_plain, discard};
const CudaKernel conv_backward_kernel = {"conv_backward", run, prepare_plain, discard};
const CudaKernel conv_transpose_kernel = {"conv_transpose", run, prepare_plain, discard};
const CudaKernel conv_transpose_backward_kernel = {"conv_transpose_backward", run, prepare_plain, discard};

// The plain kernel has the first in cuDNN's ranking, and these are the next.
enum { RUNNERS_UP = 3 };

static int match_any(const Device *device, OpSpan rest) {
    (void)device;
    return is_convolution(rest.ops);
}

static bool prepare_runner_up(CudaCall *call) {
    return prepare_with(call, &(DnnChoice){.first = 1, .skipped = call->variant}, false);
}

const CudaKernel conv_runner_up_kernel = {
    .run = run,
    .prepare = prepare_runner_up,
    .discard = discard,
    .name = "cuDNN runner-up",
    .match = match_any,
    .variants = RUNNERS_UP,
    .is_library = true,
};

// For some shapes, such as 1x1 at stride 2, the ranking starts with engines that leave tensor cores idle.
static int match_for_tensor_cores(const Device *device, OpSpan rest) {
    return is_convolution(rest.ops) && device->backend.accelerates[device->backend.precision] &&
           convolution_in(rest.ops).groups == 1;
}

static bool prepare_for_tensor_cores(CudaCall *call) {
    return prepare_with(call, &(DnnChoice){1 + RUNNERS_UP, call->variant, .on_tensor_cores = true}, false);
}

const CudaKernel conv_tensor_core_kernel = {
    .run = run,
    .prepare = prepare_for_tensor_cores,
    .discard = discard,
    .name = "cuDNN on tensor cores",
    .match = match_for_tensor_cores,
    .variants = 2,
    .is_library = true,
};

// Tensor cores want channels in eights, which a photo's three are not.
static int match_unpadded(const Device *device, OpSpan rest) {
    if (!match_for_tensor_cores(device, rest))
        return 0;
    const Convolution conv = convolution_in(rest.ops);
    return (tensor_width(conv.x) % 8 || tensor_width(conv.y) % 8) &&
           shape_count(padded_shape(conv.x->shape, DNN_X)) <= INT32_MAX &&
           shape_count(padded_shape(conv.y->shape, DNN_Y)) <= INT32_MAX;
}

static bool prepare_padded(CudaCall *call) {
    return prepare_with(call, &(DnnChoice){.skipped = call->variant}, true);
}

const CudaKernel conv_padded_kernel = {
    .run = run,
    .prepare = prepare_padded,
    .discard = discard,
    .name = "cuDNN on padded channels",
    .match = match_unpadded,
    .variants = 2,
    .is_library = true,
};

static int match_with_bias(const Device *device, OpSpan rest) {
    (void)device;
    if (!span_continues(rest, 1, "bias"))
        return 0;
    const Op *bias = &rest.ops[1];
    const bool has_plain_epilogue =
        !bias->in[OP_ADDEND] && !bias->in[OP_GATE] &&
        (bias->activation.kind == ACTIVATION_NONE || bias->activation.kind == ACTIVATION_RELU);
    return has_plain_epilogue ? 2 : 0;
}

static bool prepare_with_bias(CudaCall *call) {
    return prepare_with(call, &(DnnChoice){.skipped = call->variant}, false);
}

const CudaKernel conv_bias_kernel = {
    .op = "conv",
    .run = run,
    .prepare = prepare_with_bias,
    .discard = discard,
    .name = "cuDNN with bias",
    .match = match_with_bias,
    .variants = 2,
    .is_library = true,
};
