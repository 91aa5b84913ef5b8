// Reads cuDNN's attributes into the terms of convolution.h.
#include "tests/cudasim/descriptor.h"

#include <string.h>

static Type type_from(cudnnDataType_t type) {
    if (type != CUDNN_DATA_FLOAT && type != CUDNN_DATA_HALF && type != CUDNN_DATA_BFLOAT16)
        violation("cuDNN data type %d is not simulated", (int)type);
    return type == CUDNN_DATA_FLOAT ? TYPE_FP32 : type == CUDNN_DATA_HALF ? TYPE_FP16 : TYPE_BF16;
}

static void put_channels_last(int64_t axes[RANK], const int64_t *nchw, int64_t count) {
    if (count != RANK)
        violation("only tensors of four dimensions are simulated");
    memcpy(axes, (int64_t[RANK]){nchw[0], nchw[2], nchw[3], nchw[1]}, RANK * sizeof *axes);
}

static void record_operand(Operand *operand, cudnnBackendAttributeName_t name, int64_t count,
                           const void *values) {
    if (name == CUDNN_ATTR_TENSOR_DATA_TYPE)
        operand->tensor.type = type_from(*(const cudnnDataType_t *)values);
    else if (name == CUDNN_ATTR_TENSOR_DIMENSIONS)
        put_channels_last(operand->tensor.sizes, values, count);
    else if (name == CUDNN_ATTR_TENSOR_STRIDES)
        put_channels_last(operand->tensor.strides, values, count);
    else if (name == CUDNN_ATTR_TENSOR_UNIQUE_ID)
        operand->binding.id = *(const int64_t *)values;
    else if (name == CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)
        operand->binding.alignment = *(const int64_t *)values;
    else if ((name != CUDNN_ATTR_TENSOR_IS_VIRTUAL && name != CUDNN_ATTR_TENSOR_IS_BY_VALUE) ||
             *(const bool *)values)
        violation("cuDNN tensor attribute %d is not simulated", (int)name);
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

static void record_plan(Plan *plan, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                        const void *values) {
    switch (name) {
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
    if (name == CUDNN_ATTR_OPERATIONGRAPH_OPS && count != 1)
        violation("only cuDNN graphs of one operation are simulated");
    if (descriptor->type == CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        record_operand(&descriptor->operand, name, count, values);
    else if (descriptor->type == CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
        record_window(&descriptor->window, name, count, values);
    else if (descriptor->type == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
        record_pack(&descriptor->pack, name, count, values);
    else
        record_plan(&descriptor->plan, name, type, values);
    if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
        descriptor->plan.notes = planner_notes(descriptor_in(values)->real);
}
