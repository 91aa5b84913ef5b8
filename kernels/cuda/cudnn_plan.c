#include "kernels/cuda/cudnn_plan.h"

#include <stdio.h>
#include <stdlib.h>

// The last two are virtual: they stay in cuDNN's registers.
enum { PRODUCT = DNN_ROLES, SUM };
static const int64_t tensor_ids[] = {'x', 'w', 'y', 'b', 'p', 's'};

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

// cuDNN takes sizes in N, C, H, W order whatever the layout; the strides say that channels are last. It has
// precompiled engines for a bias only where the virtual tensors are floats.
static cudnnBackendDescriptor_t describe_tensor(Builder *builder, const DnnProblem *problem, int role) {
    const Shape *y = &problem->shapes[DNN_Y];
    const Shape shape = role < DNN_BIAS    ? problem->shapes[role]
                        : role == DNN_BIAS ? (Shape)DIMS(1, 1, 1, y->dims[3])
                                           : *y;
    const int64_t n = shape.dims[0], h = shape.dims[1], w = shape.dims[2], c = shape.dims[3];
    const bool is_virtual = role >= PRODUCT;
    cudnnDataType_t type = is_virtual || problem->dtype == DTYPE_F32 ? CUDNN_DATA_FLOAT
                           : problem->dtype == DTYPE_BF16            ? CUDNN_DATA_BFLOAT16
                                                                     : CUDNN_DATA_HALF;
    begin(builder, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    set(builder, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type);
    set(builder, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 4, (int64_t[]){n, c, h, w});
    set(builder, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 4, (int64_t[]){h * w * c, 1, w * c, c});
    set(builder, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &tensor_ids[role]);
    set(builder, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &(int64_t){CUDNN_ALIGNMENT});
    set(builder, CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1, &is_virtual);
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
    cudnnBackendAttributeName_t tensors[DNN_BIAS], window, alpha, beta;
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

// It leaves the descriptor of its y in `*y`.
static cudnnBackendDescriptor_t describe_convolution(Builder *builder, const DnnProblem *problem,
                                                     cudnnBackendDescriptor_t *y) {
    const ConvDirection direction = problem->direction;
    cudnnBackendDescriptor_t described[DNN_BIAS], window = describe_window(builder, problem->window);
    for (int role = 0; role < DNN_BIAS; role++)
        described[role] =
            describe_tensor(builder, problem, role == DNN_Y && problem->has_bias ? PRODUCT : role);
    *y = described[DNN_Y];
    begin(builder, operations[direction].type);
    for (int role = 0; role < DNN_BIAS; role++)
        set_descriptor(builder, operations[direction].tensors[role], described[role]);
    set_descriptor(builder, operations[direction].window, window);
    set(builder, operations[direction].alpha, CUDNN_TYPE_FLOAT, 1, &(float){1});
    set(builder, operations[direction].beta, CUDNN_TYPE_FLOAT, 1, &(float){0});
    return end(builder);
}

// From `*value` to a tensor of the role `result`, which takes its place.
static cudnnBackendDescriptor_t describe_pointwise(Builder *builder, const DnnProblem *problem,
                                                   cudnnPointwiseMode_t mode, cudnnBackendDescriptor_t *value,
                                                   int result) {
    cudnnBackendDescriptor_t x = *value, bias = mode == CUDNN_POINTWISE_ADD
                                                    ? describe_tensor(builder, problem, DNN_BIAS)
                                                    : NULL;
    *value = describe_tensor(builder, problem, result);
    begin(builder, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    set(builder, CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, 1, &mode);
    set(builder, CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, 1,
        &(cudnnDataType_t){CUDNN_DATA_FLOAT});
    cudnnBackendDescriptor_t function = end(builder);
    begin(builder, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    set_descriptor(builder, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function);
    set_descriptor(builder, CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x);
    set_descriptor(builder, CUDNN_ATTR_OPERATION_POINTWISE_YDESC, *value);
    if (bias)
        set_descriptor(builder, CUDNN_ATTR_OPERATION_POINTWISE_BDESC, bias);
    return end(builder);
}

static cudnnBackendDescriptor_t describe_graph(Builder *builder, const Device *device,
                                               const DnnProblem *problem) {
    cudnnBackendDescriptor_t value = NULL, steps[3] = {describe_convolution(builder, problem, &value)};
    int count = 1;
    if (problem->has_bias)
        steps[count++] = describe_pointwise(builder, problem, CUDNN_POINTWISE_ADD, &value,
                                            problem->has_relu ? SUM : DNN_Y);
    if (problem->has_relu)
        steps[count++] = describe_pointwise(builder, problem, CUDNN_POINTWISE_RELU_FWD, &value, DNN_Y);
    begin(builder, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    set(builder, CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, steps);
    set(builder, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &device->main.dnn);
    return end(builder);
}

static bool get(cudnnBackendDescriptor_t from, cudnnBackendAttributeName_t name,
                cudnnBackendAttributeType_t type, int64_t room, int64_t *count, void *values) {
    return cudnnBackendGetAttribute(from, name, type, room, count, values) == CUDNN_STATUS_SUCCESS;
}

// Tensor cores on fp32 data mean TF32.
static bool note_is_allowed(cudnnBackendNumericalNote_t note, Precision precision) {
    return note != CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC &&
           note != CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS &&
           note != CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION &&
           note != CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13 &&
           (note != CUDNN_NUMERICAL_NOTE_TENSOR_CORE || precision != PRECISION_FP32);
}

typedef struct {
    int64_t number; // -1 if its arithmetic will not do
    bool uses_tensor_cores;
} DnnEngine;

static DnnEngine engine_of(cudnnBackendDescriptor_t config, Precision precision) {
    cudnnBackendDescriptor_t descriptor = NULL;
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t count = 0;
    DnnEngine engine = {-1};
    if (cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &descriptor) != CUDNN_STATUS_SUCCESS)
        return engine;
    bool ok =
        get(config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &descriptor) &&
        get(descriptor, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &count, &engine.number) &&
        get(descriptor, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, COUNT_OF(notes), &count,
            notes);
    for (int64_t i = 0; ok && i < min64(count, COUNT_OF(notes)); i++) {
        ok = note_is_allowed(notes[i], precision);
        engine.uses_tensor_cores |= notes[i] == CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    }
    cudnnBackendDestroyDescriptor(descriptor);
    return ok ? engine : (DnnEngine){-1};
}

// A walk down one of cuDNN's rankings.
typedef struct {
    DnnPlan *plan;
    const Device *device;
    cudnnBackendDescriptor_t graph;
    int64_t most_workspace;
    DnnChoice choice; // it counts down
    bool is_exact;    // so the walk ends at the chosen engine, whether or not that can be planned
    bool has_ended;
} Search;

// A ranking is a guess, so a config may well fail to become a plan.
static bool plan_config(const Search *search, cudnnBackendDescriptor_t config, int engine) {
    DnnPlan *plan = search->plan;
    const int earlier_count = plan->descriptor_count;
    Builder builder = {plan};
    begin(&builder, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    set_descriptor(&builder, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
    set(&builder, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &search->device->main.dnn);
    cudnnBackendDescriptor_t planned = end(&builder);
    char action[48];
    snprintf(action, sizeof action, "build engine %d", engine);
    bool ok = dnn_check(builder.status, action) &&
              (get(planned, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &(int64_t){0},
                   &plan->workspace_bytes) ||
               fail("engine %d has no workspace size", engine)) &&
              (plan->workspace_bytes <= search->most_workspace ||
               fail("engine %d wants %lld bytes of workspace", engine, (long long)plan->workspace_bytes));
    if (!ok && plan->descriptor_count > earlier_count)
        cudnnBackendDestroyDescriptor(plan->descriptors[--plan->descriptor_count]);
    plan->plan = ok ? planned : NULL;
    plan->engine = engine;
    return ok;
}

static bool try_config(Search *search, cudnnBackendDescriptor_t config) {
    const DnnEngine engine = engine_of(config, search->device->backend.precision);
    DnnChoice *choice = &search->choice;
    if (engine.number < 0 || choice->first-- > 0 || (choice->on_tensor_cores && !engine.uses_tensor_cores) ||
        choice->skipped-- > 0)
        return false;
    const bool planned = plan_config(search, config, (int)engine.number);
    search->has_ended = planned || search->is_exact;
    return planned;
}

// Results are read into descriptors that exist already.
static bool try_ranking(Search *search, cudnnBackendHeurMode_t mode) {
    DnnPlan *plan = search->plan;
    Builder builder = {plan};
    begin(&builder, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    set_descriptor(&builder, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, search->graph);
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
        if (!search->has_ended && i < found && try_config(search, configs[i])) {
            // Before its plan, and so destroyed after it.
            plan->descriptors[plan->descriptor_count - 1] = configs[i];
            plan->descriptors[plan->descriptor_count++] = plan->plan;
        } else {
            cudnnBackendDestroyDescriptor(configs[i]);
        }
    }
    free(configs);
    return plan->plan != NULL;
}

static bool begin_search(Search *search, const DnnProblem *problem) {
    const int64_t values = shape_count(problem->shapes[DNN_X]) + shape_count(problem->shapes[DNN_Y]);
    Builder builder = {search->plan};
    search->plan->roles = DNN_BIAS + problem->has_bias;
    search->graph = describe_graph(&builder, search->device, problem);
    search->most_workspace = max64(modest_workspace, 2 * values * dtype_bytes(problem->dtype));
    return dnn_check(builder.status, "describe a convolution");
}

bool dnn_plan_any(DnnPlan *plan, const Device *device, const DnnProblem *problem) {
    static const char *const names[] = {"convolution", "data gradient", "weight gradient"};
    Search search = {.plan = plan, .device = device};
    if (!begin_search(&search, problem))
        return false;
    if (try_ranking(&search, CUDNN_HEUR_MODE_A) || try_ranking(&search, CUDNN_HEUR_MODE_FALLBACK))
        return true;
    search.most_workspace = INT64_MAX;
    return try_ranking(&search, CUDNN_HEUR_MODE_A) || try_ranking(&search, CUDNN_HEUR_MODE_FALLBACK) ||
           fail("cuDNN has no repeatable engine for this %s in this precision; try another precision, or "
                "device=cpu",
                names[problem->direction]);
}

bool dnn_plan_chosen(DnnPlan *plan, const Device *device, const DnnProblem *problem, DnnChoice choice) {
    Search search = {.plan = plan, .device = device, .choice = choice, .is_exact = true};
    return begin_search(&search, problem) &&
           (try_ranking(&search, CUDNN_HEUR_MODE_A) ||
            (!search.has_ended && fail("cuDNN offers no such repeatable engine")));
}

void dnn_plan_destroy(DnnPlan *plan) {
    while (plan->descriptor_count > 0)
        cudnnBackendDestroyDescriptor(plan->descriptors[--plan->descriptor_count]);
}

// A variant pack is only a list of addresses on the host, so one can be made while a graph is recorded.
bool dnn_plan_run(const DnnPlan *plan, const CudaCall *call, void *const tensors[DNN_ROLES],
                  void *workspace) {
    DnnPlan temporary = {0};
    Builder builder = {&temporary};
    char action[48];
    snprintf(action, sizeof action, "convolve with engine %d", plan->engine);
    begin(&builder, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    set(&builder, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, plan->roles, tensor_ids);
    set(&builder, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, plan->roles, tensors);
    set(&builder, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1,
        &(void *){plan->workspace_bytes ? workspace : NULL});
    cudnnBackendDescriptor_t addresses = end(&builder);
    bool ok = dnn_check(builder.status, "bind tensors") &&
              dnn_check(cudnnBackendExecute(cuda_dnn(call), plan->plan, addresses), action);
    dnn_plan_destroy(&temporary);
    return ok;
}
