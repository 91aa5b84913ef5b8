// Reads cuDNN's attributes into the terms of convolution.h.
#include "tests/cudasim/interpreter.h"

#include <string.h>

// The real library may still judge such a graph. Only a finished plan for it is a violation.
static void simulated_if(Descriptor *self, bool condition, const char *otherwise) {
    if (!condition && !self->unsimulated)
        self->unsimulated = otherwise;
}

static void record_operand(Descriptor *self, cudnnBackendAttributeName_t name, int64_t count,
                           const void *values) {
    Operand *operand = &self->operand;
    if (name == CUDNN_ATTR_TENSOR_DATA_TYPE) {
        cudnnDataType_t type = *(const cudnnDataType_t *)values;
        operand->tensor.type = type == CUDNN_DATA_HALF       ? TYPE_FP16
                               : type == CUDNN_DATA_BFLOAT16 ? TYPE_BF16
                                                             : TYPE_FP32;
        operand->is_integer = type == CUDNN_DATA_INT32;
        simulated_if(self, operand->tensor.type != TYPE_FP32 || type == CUDNN_DATA_FLOAT,
                     "types other than fp32, fp16 and bf16");
    } else if (name == CUDNN_ATTR_TENSOR_DIMENSIONS || name == CUDNN_ATTR_TENSOR_STRIDES) {
        const int64_t *nchw = values;
        simulated_if(self, count == RANK, "tensors of other than four dimensions");
        if (count == RANK)
            memcpy(name == CUDNN_ATTR_TENSOR_STRIDES ? operand->tensor.strides : operand->tensor.sizes,
                   (int64_t[RANK]){nchw[0], nchw[2], nchw[3], nchw[1]}, RANK * sizeof *nchw);
    } else if (name == CUDNN_ATTR_TENSOR_UNIQUE_ID) {
        operand->binding.id = *(const int64_t *)values;
    } else if (name == CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) {
        operand->binding.alignment = *(const int64_t *)values;
    } else if (name == CUDNN_ATTR_TENSOR_IS_VIRTUAL) {
        operand->is_virtual = *(const bool *)values;
    } else {
        operand->by_value |= name == CUDNN_ATTR_TENSOR_IS_BY_VALUE && *(const bool *)values;
        simulated_if(self, name == CUDNN_ATTR_TENSOR_IS_BY_VALUE && !operand->by_value,
                     "tensors that are not plain arrays on the device");
    }
}

static void record_window(Window *window, cudnnBackendAttributeName_t name, int64_t count,
                          const void *values) {
    int64_t *pair = name == CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES ? window->strides
                    : name == CUDNN_ATTR_CONVOLUTION_DILATIONS    ? window->dilations
                    : name == CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS ? window->padding
                                                                  : NULL;
    if (pair && count != 2)
        violation("only convolutions of two dimensions are simulated");
    if (pair)
        memcpy(pair, values, 2 * sizeof *pair);
    if (name == CUDNN_ATTR_CONVOLUTION_CONV_MODE)
        window->flipped = *(const cudnnConvolutionMode_t *)values == CUDNN_CONVOLUTION;
    if (name == CUDNN_ATTR_CONVOLUTION_COMP_TYPE && *(const cudnnDataType_t *)values != CUDNN_DATA_FLOAT)
        violation("only convolutions that compute in CUDNN_DATA_FLOAT are simulated");
}

static void record_pack(Pack *pack, cudnnBackendAttributeName_t name, int64_t count, const void *values) {
    if (count > MAX_PACK_ENTRIES)
        violation("variant packs of over %d tensors are not simulated", MAX_PACK_ENTRIES);
    if (name == CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS) {
        memcpy(pack->ids, values, (size_t)count * sizeof(int64_t));
        pack->id_count = count;
    } else if (name == CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS) {
        memcpy(pack->pointers, values, (size_t)count * sizeof(void *));
        pack->pointer_count = count;
    } else if (name == CUDNN_ATTR_VARIANT_PACK_WORKSPACE) {
        pack->workspace = *(void *const *)values;
    }
}

static const Descriptor *descriptor_in(const void *values) {
    return *(const cudnnBackendDescriptor_t *)values;
}

static void bind(Plan *plan, Role role, const void *values) {
    plan->convolution.tensors[role] = descriptor_in(values)->operand.tensor;
    plan->bindings[role] = descriptor_in(values)->operand.binding;
}

static float scalar_in(cudnnBackendAttributeType_t type, const void *values) {
    return type == CUDNN_TYPE_DOUBLE ? (float)*(const double *)values : *(const float *)values;
}

// Joins a pointwise operation to the convolution before it.
static bool fuse(Plan *plan, const Descriptor *operation) {
    const Plan *next = &operation->plan;
    Convolution *convolution = &plan->convolution;
    if (operation->type != CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR || convolution->output != ROLE_Y ||
        convolution->beta != 0 || convolution->relu || next->bindings[ROLE_X].id != plan->bindings[ROLE_Y].id)
        return false;
    convolution->tensors[ROLE_Y] = next->convolution.tensors[ROLE_Y];
    plan->bindings[ROLE_Y] = next->bindings[ROLE_Y];
    convolution->relu = operation->node.mode == CUDNN_POINTWISE_RELU_FWD;
    if (operation->node.mode != CUDNN_POINTWISE_ADD || tensor_count(&convolution->tensors[ROLE_BIAS]))
        return convolution->relu;
    const Tensor *bias = &next->convolution.tensors[ROLE_BIAS];
    convolution->tensors[ROLE_BIAS] = *bias;
    plan->bindings[ROLE_BIAS] = next->bindings[ROLE_BIAS];
    return tensor_count(bias) == bias->sizes[RANK - 1];
}

static void record_graph(Descriptor *self, int64_t count, const cudnnBackendDescriptor_t *operations) {
    self->plan = descriptor_in(operations)->plan;
    bool known = tensor_count(&self->plan.convolution.tensors[ROLE_W]) > 0;
    for (int64_t i = 1; i < count; i++)
        known = known && fuse(&self->plan, operations[i]);
    simulated_if(self, known, "operations other than a convolution, a bias and a ReLU, in that order");
}

static void record_plan(Descriptor *self, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                        int64_t count, const void *values) {
    Plan *plan = &self->plan;
    switch (name) {
    case CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP:
    case CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP:
    case CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE:
    case CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1:
    case CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2:
        simulated_if(self, false, "clipped or scaled pointwise operations");
        break;
    case CUDNN_ATTR_OPERATION_POINTWISE_BDESC:
        bind(plan, ROLE_BIAS, values);
        break;
    case CUDNN_ATTR_OPERATION_POINTWISE_XDESC:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X:
        bind(plan, ROLE_X, values);
        break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW:
        bind(plan, ROLE_W, values);
        break;
    case CUDNN_ATTR_OPERATION_POINTWISE_YDESC:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY:
        bind(plan, ROLE_Y, values);
        break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC:
        plan->convolution.window = descriptor_in(values)->window;
        break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA:
        plan->convolution.alpha = scalar_in(type, values);
        break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA:
        plan->convolution.beta = scalar_in(type, values);
        break;
    case CUDNN_ATTR_OPERATIONGRAPH_OPS:
        record_graph(self, count, values);
        break;
    case CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH:
    case CUDNN_ATTR_ENGINE_OPERATION_GRAPH:
    case CUDNN_ATTR_ENGINECFG_ENGINE:
    case CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG:
        *plan = descriptor_in(values)->plan;
        break;
    default:
        break;
    }
}

void record_attribute(Descriptor *descriptor, cudnnBackendAttributeName_t name,
                      cudnnBackendAttributeType_t type, int64_t count, const void *values) {
    for (int64_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < count; i++) {
        const Descriptor *part = ((const cudnnBackendDescriptor_t *)values)[i];
        simulated_if(descriptor, !part->unsimulated, part->unsimulated);
    }
    if (descriptor->type == CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        record_operand(descriptor, name, count, values);
    else if (descriptor->type == CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
        record_window(&descriptor->window, name, count, values);
    else if (descriptor->type == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
        record_pack(&descriptor->pack, name, count, values);
    else
        record_plan(descriptor, name, type, count, values);
    interpreter_record(descriptor, name, count, values);
    if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG) {
        descriptor->plan.notes = planner_notes(descriptor_in(values)->real);
        if (is_compiled_at_run_time(&descriptor->plan))
            descriptor->plan.workspace_bytes =
                planner_workspace_bytes(descriptor_in(values)->real, CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE);
    }
}
