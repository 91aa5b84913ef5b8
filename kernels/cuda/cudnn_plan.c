#include "kernels/cuda/cudnn_plan.h"

#include <stdio.h>
#include <stdlib.h>

enum { X, WEIGHT, Y, TENSORS };
static const int64_t tensor_ids[TENSORS] = {'x', 'w', 'y'};

// An engine that wants more is passed over while there is any other.
static const int64_t modest_workspace = (int64_t)256 << 20;

// Describing takes dozens of calls. The first failure is kept, and makes the later calls do nothing.
typedef struct {
    DnnPlan *owner;
    cudnnBackendDescriptor_t current;
    cudnnStatus_t status;
} Builder;

static void begin(Builder *builder, cudnnBackendDescriptorType_t type) {
    if (builder->status == CUDNN_STATUS_SUCCESS)
        builder->status = cudnnBackendCreateDescriptor(type, &builder->current);
    if (builder->status == CUDNN_STATUS_SUCCESS)
        builder->owner->descriptors[builder->owner->descriptor_count++] = builder->current;
}

static void set(Builder *builder, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                int64_t count, const void *values) {
    if (builder->status == CUDNN_STATUS_SUCCESS)
        builder->status = cudnnBackendSetAttribute(builder->current, name, type, count, values);
}

static void set_descriptor(Builder *builder, cudnnBackendAttributeName_t name,
                           cudnnBackendDescriptor_t descriptor) {
    set(builder, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &descriptor);
}

static void set_pair(Builder *builder, cudnnBackendAttributeName_t name, const int pair[2]) {
    set(builder, name, CUDNN_TYPE_INT64, 2, (int64_t[]){pair[0], pair[1]});
}

static cudnnBackendDescriptor_t end(Builder *builder) {
    if (builder->status == CUDNN_STATUS_SUCCESS)
        builder->status = cudnnBackendFinalize(builder->current);
    return builder->current;
}

// cuDNN takes sizes in N, C, H, W order whatever the layout; the strides say that channels are last.
static cudnnBackendDescriptor_t describe_tensor(Builder *builder, const Tensor *tensor, DType dtype,
                                                int role) {
    int64_t n = tensor->shape.dims[0], h = tensor->shape.dims[1], w = tensor->shape.dims[2],
            c = tensor->shape.dims[3];
    cudnnDataType_t type = dtype == DTYPE_BF16  ? CUDNN_DATA_BFLOAT16
                           : dtype == DTYPE_F16 ? CUDNN_DATA_HALF
                                                : CUDNN_DATA_FLOAT;
    begin(builder, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    set(builder, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type);
    set(builder, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 4, (int64_t[]){n, c, h, w});
    set(builder, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 4, (int64_t[]){h * w * c, 1, w * c, c});
    set(builder, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &tensor_ids[role]);
    set(builder, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &(int64_t){CUDNN_ALIGNMENT});
    return end(builder);
}

static cudnnBackendDescriptor_t describe_window(Builder *builder, const Window *window) {
    begin(builder, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    set(builder, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1,
        &(cudnnDataType_t){CUDNN_DATA_FLOAT});
    set(builder, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1,
        &(cudnnConvolutionMode_t){CUDNN_CROSS_CORRELATION});
    set(builder, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &(int64_t){2});
    set_pair(builder, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, window->padding);
    set_pair(builder, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, window->padding_after);
    set_pair(builder, CUDNN_ATTR_CONVOLUTION_DILATIONS, window->dilation);
    set_pair(builder, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, window->stride);
    return end(builder);
}

static const struct {
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t tensors[TENSORS], window, alpha, beta;
} operations[] = {
#define NAME(suffix) CUDNN_ATTR_OPERATION_CONVOLUTION_##suffix
    [CONV_FORWARD] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                      {NAME(FORWARD_X), NAME(FORWARD_W), NAME(FORWARD_Y)},
                      NAME(FORWARD_CONV_DESC),
                      NAME(FORWARD_ALPHA),
                      NAME(FORWARD_BETA)},
    [CONV_DATA_GRADIENT] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                            {NAME(BWD_DATA_DX), NAME(BWD_DATA_W), NAME(BWD_DATA_DY)},
                            NAME(BWD_DATA_CONV_DESC),
                            NAME(BWD_DATA_ALPHA),
                            NAME(BWD_DATA_BETA)},
    [CONV_WEIGHT_GRADIENT] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                              {NAME(BWD_FILTER_X), NAME(BWD_FILTER_DW), NAME(BWD_FILTER_DY)},
                              NAME(BWD_FILTER_CONV_DESC),
                              NAME(BWD_FILTER_ALPHA),
                              NAME(BWD_FILTER_BETA)},
#undef NAME
};

static cudnnBackendDescriptor_t describe_graph(Builder *builder, const Device *device, Convolution conv,
                                               ConvDirection direction) {
    const Tensor *tensors[TENSORS] = {conv.x, conv.weight, conv.y};
    cudnnBackendDescriptor_t described[TENSORS], window = describe_window(builder, conv.window);
    for (int role = 0; role < TENSORS; role++)
        described[role] = describe_tensor(builder, tensors[role], conv.x->dtype, role);
    begin(builder, operations[direction].type);
    for (int role = 0; role < TENSORS; role++)
        set_descriptor(builder, operations[direction].tensors[role], described[role]);
    set_descriptor(builder, operations[direction].window, window);
    set(builder, operations[direction].alpha, CUDNN_TYPE_FLOAT, 1, &(float){1});
    set(builder, operations[direction].beta, CUDNN_TYPE_FLOAT, 1, &(float){0});
    cudnnBackendDescriptor_t operation = end(builder);
    begin(builder, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    set_descriptor(builder, CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
    set(builder, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &device->dnn);
    return end(builder);
}

static bool get(cudnnBackendDescriptor_t from, cudnnBackendAttributeName_t name,
                cudnnBackendAttributeType_t type, int64_t room, int64_t *count, void *values) {
    return cudnnBackendGetAttribute(from, name, type, room, count, values) == CUDNN_STATUS_SUCCESS;
}

static bool note_is_allowed(cudnnBackendNumericalNote_t note, Precision precision) {
    return note != CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC &&
           note != CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS &&
           note != CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION &&
           note != CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13 &&
           (note != CUDNN_NUMERICAL_NOTE_TENSOR_CORE ||
            precision != PRECISION_FP32); // on fp32 data, that is TF32
}

// The engine's number, or -1 if its arithmetic will not do.
static int64_t acceptable_engine(cudnnBackendDescriptor_t config, Precision precision) {
    cudnnBackendDescriptor_t engine = NULL;
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t count = 0, number = -1;
    if (cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine) != CUDNN_STATUS_SUCCESS)
        return -1;
    bool ok = get(config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine) &&
              get(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &count, &number) &&
              get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, COUNT_OF(notes),
                  &count, notes);
    for (int64_t i = 0; ok && i < min64(count, COUNT_OF(notes)); i++)
        ok = note_is_allowed(notes[i], precision);
    cudnnBackendDestroyDescriptor(engine);
    return ok ? number : -1;
}

// A ranking is a guess, so a config may well fail to become a plan. That is not an error.
static bool try_config(DnnPlan *plan, const Device *device, cudnnBackendDescriptor_t config,
                       int64_t most_workspace) {
    int64_t engine = acceptable_engine(config, device->backend.precision), count = 0;
    if (engine < 0)
        return false;
    int earlier_count = plan->descriptor_count;
    Builder builder = {plan};
    begin(&builder, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    set_descriptor(&builder, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
    set(&builder, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &device->dnn);
    cudnnBackendDescriptor_t candidate = end(&builder);
    if (builder.status == CUDNN_STATUS_SUCCESS &&
        get(candidate, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &count,
            &plan->workspace_bytes) &&
        plan->workspace_bytes <= most_workspace) {
        snprintf(plan->name, sizeof plan->name, "cuDNN engine %d", (int)engine);
        snprintf(plan->action, sizeof plan->action, "convolve with engine %d", (int)engine);
        plan->plan = candidate;
    } else if (plan->descriptor_count > earlier_count) {
        cudnnBackendDestroyDescriptor(plan->descriptors[--plan->descriptor_count]);
    }
    return plan->plan != NULL;
}

// Goes down one of cuDNN's rankings. Results are read into descriptors that exist already.
static bool try_ranking(DnnPlan *plan, const Device *device, cudnnBackendDescriptor_t graph,
                        cudnnBackendHeurMode_t mode, int64_t most_workspace) {
    Builder builder = {plan};
    begin(&builder, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    set_descriptor(&builder, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
    set(&builder, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode);
    cudnnBackendDescriptor_t ranking = end(&builder);
    int64_t offered = 0, created = 0, found = 0;
    if (builder.status != CUDNN_STATUS_SUCCESS ||
        !get(ranking, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &offered, NULL) ||
        offered <= 0)
        return false;
    cudnnBackendDescriptor_t *configs = calloc((size_t)offered, sizeof *configs);
    while (configs && created < offered &&
           cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, &configs[created]) ==
               CUDNN_STATUS_SUCCESS)
        created++;
    if (!created ||
        !get(ranking, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, created, &found, configs))
        found = 0;
    for (int64_t i = 0; i < created; i++) {
        if (!plan->plan && i < found && try_config(plan, device, configs[i], most_workspace)) {
            plan->descriptors[plan->descriptor_count - 1] =
                configs[i]; // before its plan, and so destroyed after it
            plan->descriptors[plan->descriptor_count++] = plan->plan;
        } else {
            cudnnBackendDestroyDescriptor(configs[i]);
        }
    }
    free(configs);
    return plan->plan != NULL;
}

bool dnn_plan_create(DnnPlan *plan, const Device *device, Convolution conv, ConvDirection direction) {
    static const char *const names[] = {"convolution", "data gradient", "weight gradient"};
    Builder builder = {plan};
    cudnnBackendDescriptor_t graph = describe_graph(&builder, device, conv, direction);
    if (!dnn_check(builder.status, "describe a convolution"))
        return false;
    int64_t modest = max64(modest_workspace, 2 * (tensor_bytes(conv.x) + tensor_bytes(conv.y)));
    return try_ranking(plan, device, graph, CUDNN_HEUR_MODE_A, modest) ||
           try_ranking(plan, device, graph, CUDNN_HEUR_MODE_FALLBACK, modest) ||
           try_ranking(plan, device, graph, CUDNN_HEUR_MODE_A, INT64_MAX) ||
           try_ranking(plan, device, graph, CUDNN_HEUR_MODE_FALLBACK, INT64_MAX) ||
           fail("cuDNN has no repeatable engine for this %s in this precision; try another precision, or "
                "device=cpu",
                names[direction]);
}

void dnn_plan_destroy(DnnPlan *plan) {
    while (plan->descriptor_count > 0)
        cudnnBackendDestroyDescriptor(plan->descriptors[--plan->descriptor_count]);
}

// A variant pack is only a list of addresses on the host, so one can be made while a graph is recorded.
bool dnn_plan_run(const DnnPlan *plan, const Device *device, void *x, void *weight, void *y,
                  void *workspace) {
    DnnPlan temporary = {0};
    Builder builder = {&temporary};
    begin(&builder, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    set(&builder, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, TENSORS, tensor_ids);
    set(&builder, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, TENSORS,
        (void *[]){x, weight, y});
    set(&builder, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1,
        &(void *){plan->workspace_bytes ? workspace : NULL});
    cudnnBackendDescriptor_t addresses = end(&builder);
    bool ok = dnn_check(builder.status, "bind tensors") &&
              dnn_check(cudnnBackendExecute(device->dnn, plan->plan, addresses), plan->action);
    dnn_plan_destroy(&temporary);
    return ok;
}
