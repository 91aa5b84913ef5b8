#include "tests/cudasim/self-test/plans.h"

enum { MAX_CONFIGS = 64, MAX_DESCRIPTORS = 512 };

static cudnnBackendDescriptor_t descriptors[MAX_DESCRIPTORS];
static int descriptor_count;

static cudnnBackendDescriptor_t create(cudnnBackendDescriptorType_t type) {
    EXPECT(descriptor_count < MAX_DESCRIPTORS);
    OK(cudnnBackendCreateDescriptor(type, &descriptors[descriptor_count]));
    return descriptors[descriptor_count++];
}

void release_descriptors(void) {
    while (descriptor_count)
        OK(cudnnBackendDestroyDescriptor(descriptors[--descriptor_count]));
}

#define SET(descriptor, name, type, count, values) \
    OK(cudnnBackendSetAttribute(descriptor, CUDNN_ATTR_##name, CUDNN_TYPE_##type, count, values))

static int64_t get(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                   cudnnBackendAttributeType_t type, int64_t capacity, void *values) {
    int64_t count = 0;
    OK(cudnnBackendGetAttribute(descriptor, name, type, capacity, &count, values));
    return count;
}

static cudnnBackendDescriptor_t finalized(cudnnBackendDescriptor_t descriptor) {
    OK(cudnnBackendFinalize(descriptor));
    return descriptor;
}

// cuDNN's precompiled engines take an epilogue only if the virtual tensors are floats and the bias has the
// type of x.
static cudnnBackendDescriptor_t tensor_for(const Problem *problem, int64_t id) {
    bool is_virtual = id == PRODUCT || id == SUM;
    const int64_t bias_sizes[4] = {1, problem->sizes[Y][1], 1, 1};
    const int64_t *sizes = id == BIAS ? bias_sizes : problem->sizes[is_virtual ? Y : id];
    int64_t strides[4] = {sizes[1] * sizes[2] * sizes[3], 1, sizes[1] * sizes[3], sizes[1]};
    cudnnBackendDescriptor_t tensor = create(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    SET(tensor, TENSOR_DATA_TYPE, DATA_TYPE, 1,
        &(cudnnDataType_t){is_virtual ? CUDNN_DATA_FLOAT : problem->type});
    SET(tensor, TENSOR_IS_VIRTUAL, BOOLEAN, 1, &is_virtual);
    SET(tensor, TENSOR_DIMENSIONS, INT64, 4, sizes);
    SET(tensor, TENSOR_STRIDES, INT64, 4, strides);
    SET(tensor, TENSOR_UNIQUE_ID, INT64, 1, &id);
    SET(tensor, TENSOR_BYTE_ALIGNMENT, INT64, 1, &problem->alignment);
    return finalized(tensor);
}

static cudnnBackendDescriptor_t window_for(const Problem *problem) {
    cudnnBackendDescriptor_t window = create(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    SET(window, CONVOLUTION_COMP_TYPE, DATA_TYPE, 1, &(cudnnDataType_t){CUDNN_DATA_FLOAT});
    SET(window, CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, 1,
        &(cudnnConvolutionMode_t){CUDNN_CROSS_CORRELATION});
    SET(window, CONVOLUTION_SPATIAL_DIMS, INT64, 1, &(int64_t){2});
    SET(window, CONVOLUTION_PRE_PADDINGS, INT64, 2, problem->before);
    SET(window, CONVOLUTION_POST_PADDINGS, INT64, 2, problem->after);
    SET(window, CONVOLUTION_DILATIONS, INT64, 2, problem->dilations);
    SET(window, CONVOLUTION_FILTER_STRIDES, INT64, 2, problem->strides);
    return finalized(window);
}

static cudnnBackendDescriptor_t operation_for(const Problem *problem) {
#define NAME(direction, suffix) CUDNN_ATTR_OPERATION_CONVOLUTION_##direction##_##suffix
#define NAMES(d, y, x, w) \
    {NAME(d, y), NAME(d, x), NAME(d, w)}, NAME(d, CONV_DESC), NAME(d, ALPHA), NAME(d, BETA)
    static const struct Direction {
        cudnnBackendDescriptorType_t type;
        cudnnBackendAttributeName_t tensors[TENSORS], window, alpha, beta;
    } directions[TENSORS] = {
        {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, NAMES(FORWARD, Y, X, W)},
        {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, NAMES(BWD_DATA, DY, DX, W)},
        {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, NAMES(BWD_FILTER, DY, X, DW)},
    };
    const struct Direction *names = &directions[problem->output];
    cudnnBackendDescriptor_t operation = create(names->type), window = window_for(problem);
    for (int id = 0; id < TENSORS; id++) {
        cudnnBackendDescriptor_t tensor = tensor_for(problem, id == Y && problem->epilogue ? PRODUCT : id);
        OK(cudnnBackendSetAttribute(operation, names->tensors[id], CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                    &tensor));
    }
    OK(cudnnBackendSetAttribute(operation, names->window, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &window));
    OK(cudnnBackendSetAttribute(operation, names->alpha, CUDNN_TYPE_FLOAT, 1, &problem->alpha));
    OK(cudnnBackendSetAttribute(operation, names->beta, CUDNN_TYPE_FLOAT, 1, &problem->beta));
    return finalized(operation);
}

static cudnnBackendDescriptor_t pointwise_for(const Problem *problem, cudnnPointwiseMode_t mode, int64_t from,
                                              int64_t to) {
    cudnnBackendDescriptor_t function = create(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    SET(function, POINTWISE_MODE, POINTWISE_MODE, 1, &mode);
    SET(function, POINTWISE_MATH_PREC, DATA_TYPE, 1, &(cudnnDataType_t){CUDNN_DATA_FLOAT});
    if (mode == CUDNN_POINTWISE_RELU_FWD && problem->epilogue == ADD_BIAS_THEN_CLIP)
        SET(function, POINTWISE_RELU_LOWER_CLIP, DOUBLE, 1, &(double){0});
    finalized(function);
    cudnnBackendDescriptor_t x = tensor_for(problem, from), y = tensor_for(problem, to);
    cudnnBackendDescriptor_t operation = create(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    SET(operation, OPERATION_POINTWISE_PW_DESCRIPTOR, BACKEND_DESCRIPTOR, 1, &function);
    SET(operation, OPERATION_POINTWISE_XDESC, BACKEND_DESCRIPTOR, 1, &x);
    SET(operation, OPERATION_POINTWISE_YDESC, BACKEND_DESCRIPTOR, 1, &y);
    if (mode == CUDNN_POINTWISE_ADD) {
        cudnnBackendDescriptor_t bias = tensor_for(problem, BIAS);
        SET(operation, OPERATION_POINTWISE_BDESC, BACKEND_DESCRIPTOR, 1, &bias);
    }
    return finalized(operation);
}

static bool suits(cudnnBackendDescriptor_t config, const Problem *problem) {
    cudnnBackendDescriptor_t engine = create(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    get(config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &engine);
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t count = get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                        CUDNN_NUMERICAL_NOTE_TYPE_COUNT, notes);
    uint32_t bits = 0;
    for (int64_t i = 0; i < count; i++)
        bits |= 1u << notes[i];
    return (bits & (problem->notes_wanted | problem->notes_refused)) == problem->notes_wanted;
}

static cudnnBackendDescriptor_t first_plan(cudnnHandle_t handle, const Problem *problem,
                                           cudnnBackendDescriptor_t graph, cudnnBackendHeurMode_t mode) {
    cudnnBackendDescriptor_t heuristic = create(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR), configs[MAX_CONFIGS];
    SET(heuristic, ENGINEHEUR_OPERATION_GRAPH, BACKEND_DESCRIPTOR, 1, &graph);
    SET(heuristic, ENGINEHEUR_MODE, HEUR_MODE, 1, &mode);
    for (int i = 0; i < MAX_CONFIGS; i++)
        configs[i] = create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    int64_t count = get(finalized(heuristic), CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                        MAX_CONFIGS, configs);
    for (int64_t i = 0; i < count; i++) {
        if (!suits(configs[i], problem))
            continue;
        cudnnBackendDescriptor_t plan = create(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
        SET(plan, EXECUTION_PLAN_HANDLE, HANDLE, 1, &handle);
        SET(plan, EXECUTION_PLAN_ENGINE_CONFIG, BACKEND_DESCRIPTOR, 1, &configs[i]);
        if (cudnnBackendFinalize(plan) == CUDNN_STATUS_SUCCESS &&
            (!problem->wants_workspace || workspace_bytes_of(plan)))
            return plan;
    }
    return NULL;
}

cudnnBackendDescriptor_t plan_for(cudnnHandle_t handle, const Problem *problem) {
    cudnnBackendDescriptor_t operations[3] = {operation_for(problem)};
    int count = 1;
    if (problem->epilogue)
        operations[count++] =
            pointwise_for(problem, CUDNN_POINTWISE_ADD, PRODUCT, problem->epilogue == ADD_BIAS ? Y : SUM);
    if (problem->epilogue > ADD_BIAS)
        operations[count++] = pointwise_for(problem, CUDNN_POINTWISE_RELU_FWD, SUM, Y);
    cudnnBackendDescriptor_t graph = create(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    SET(graph, OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, count, operations);
    SET(graph, OPERATIONGRAPH_HANDLE, HANDLE, 1, &handle);
    cudnnBackendDescriptor_t plan = first_plan(handle, problem, finalized(graph), CUDNN_HEUR_MODE_A);
    return plan ? plan : first_plan(handle, problem, graph, CUDNN_HEUR_MODE_FALLBACK);
}

int64_t workspace_bytes_of(cudnnBackendDescriptor_t plan) {
    int64_t bytes = 0;
    get(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &bytes);
    return bytes;
}

cudnnStatus_t execute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, int count, const int64_t *ids,
                      void *const *pointers, void *workspace) {
    cudnnBackendDescriptor_t pack = create(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    SET(pack, VARIANT_PACK_UNIQUE_IDS, INT64, count, ids);
    SET(pack, VARIANT_PACK_DATA_POINTERS, VOID_PTR, count, pointers);
    SET(pack, VARIANT_PACK_WORKSPACE, VOID_PTR, 1, &workspace);
    return cudnnBackendExecute(handle, plan, finalized(pack));
}
