// cuDNN: handles, and the execution of plans.
#include "tests/cudasim/capture.h"
#include "tests/cudasim/interpreter.h"

#include <string.h>

struct cudnnContext {
    Object object;
    cudaStream_t stream;
};

typedef struct {
    Convolution convolution;
    Span workspace;
} Execution;

size_t cudnnGetVersion(void) {
    TRACE();
    return planner()->version();
}

size_t cudnnGetCudartVersion(void) {
    TRACE();
    return planner()->runtime_version();
}

const char *cudnnGetErrorString(cudnnStatus_t status) {
    TRACE();
    return planner()->error_string(status);
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    TRACE();
    if (!handle)
        return refuse(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the handle is null");
    if (device_status() != cudaSuccess || capture_forbid_unsafe_call() != cudaSuccess)
        return refuse(CUDNN_STATUS_NOT_INITIALIZED, "the device is missing, has failed or is capturing");
    *handle = object_create(OBJECT_CUDNN, sizeof **handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    TRACE();
    object_check(handle, OBJECT_CUDNN);
    if (capture_forbid_unsafe_call() == cudaSuccess)
        schedule_wait_for_all();
    object_destroy(&handle->object);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
    TRACE();
    if (!handle)
        return refuse(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the handle is null");
    object_check(handle, OBJECT_CUDNN);
    handle->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t *streamId) {
    TRACE();
    object_check(handle, OBJECT_CUDNN);
    *streamId = handle->stream;
    return CUDNN_STATUS_SUCCESS;
}

// cuDNN's frontend links to this, for a tuner of its own that the plug-in does not use.
cudaError_t cudaEventCreate(cudaEvent_t *event) {
    (void)event;
    violation("cudaEventCreate is not simulated");
}

static void run_execution(const void *arguments) {
    const Execution *execution = arguments;
    if (execution->workspace.bytes)
        memset(execution->workspace.start, POISON, execution->workspace.bytes);
    convolve(&execution->convolution);
}

static bool is_finalized(const Descriptor *descriptor, cudnnBackendDescriptorType_t type) {
    if (!descriptor)
        return false;
    object_check(descriptor, OBJECT_DESCRIPTOR);
    return descriptor->type == type && descriptor->finalized;
}

void *pack_pointer(const Pack *pack, int64_t id) {
    void *pointer = NULL;
    int matches = 0;
    for (int64_t i = 0; i < min64(pack->id_count, pack->pointer_count); i++)
        if (pack->ids[i] == id) {
            pointer = pack->pointers[i];
            matches++;
        }
    return matches == 1 ? pointer : NULL;
}

static Work *execution_work(const Execution *execution, const Binding bindings[ROLES]) {
    static const char *const names[ROLES] = {"y or dy", "x or dx", "w or dw", "the bias"};
    const Tensor *tensors = execution->convolution.tensors;
    Role output = execution->convolution.output;
    require_device_span(execution->workspace, WORKSPACE_ALIGNMENT, "the workspace");

    Work *work =
        work_create(WORK_LIBRARY, "cudnnBackendExecute", run_execution, execution, sizeof *execution);
    for (Role role = 0; role < ROLES; role++) {
        if (!tensor_count(&tensors[role]))
            continue;
        Span solid = tensor_solid_span(&tensors[role]);
        require_device_span(tensor_span(&tensors[role]), (size_t)bindings[role].alignment, names[role]);
        if (spans_overlap(solid, execution->workspace))
            violation("cudnnBackendExecute: %s overlaps the workspace", names[role]);
        if (role != output && spans_overlap(solid, tensor_solid_span(&tensors[output])))
            violation("cudnnBackendExecute: %s overlaps the output", names[role]);
        work_declare(work, solid, role == output);
    }
    work_declare(work, execution->workspace, true);
    return work;
}

static cudnnStatus_t submit(cudnnHandle_t handle, Work *work) {
    if (stream_submit(handle->stream, work) != cudaSuccess)
        return refuse(CUDNN_STATUS_EXECUTION_FAILED_CUDART, "the capture was invalidated");
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
    TRACE();
    if (!handle)
        return refuse(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the handle is null");
    object_check_current(handle, OBJECT_CUDNN);
    if (!is_finalized(executionPlan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) ||
        !is_finalized(variantPack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR))
        return refuse(CUDNN_STATUS_BAD_PARAM, "a finalized plan and a finalized variant pack are needed");
    if (device_status() != cudaSuccess)
        return refuse(CUDNN_STATUS_EXECUTION_FAILED_CUDART, "the device has failed");
    stream_check(handle->stream);
    object_check_current(handle->stream, OBJECT_STREAM);

    const Plan *plan = &((const Descriptor *)executionPlan)->plan;
    const Pack *pack = &((const Descriptor *)variantPack)->pack;
    if (is_compiled_at_run_time(plan))
        return submit(handle, interpreter_work(plan, pack));
    Execution execution = {plan->convolution, span_at(pack->workspace, (size_t)plan->workspace_bytes)};
    for (Role role = 0; role < ROLES; role++) {
        Tensor *tensor = &execution.convolution.tensors[role];
        tensor->data = pack_pointer(pack, plan->bindings[role].id);
        if (!tensor->data && tensor_count(tensor))
            return refuse(CUDNN_STATUS_BAD_PARAM, "the variant pack needs one pointer for each tensor's id");
    }
    return submit(handle, execution_work(&execution, plan->bindings));
}
