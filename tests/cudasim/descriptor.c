#include "tests/cudasim/descriptor.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const char *refusal;

cudnnStatus_t refuse(cudnnStatus_t status, const char *reason) {
    refusal = reason;
    return status;
}

static cudnnStatus_t forwarded(cudnnStatus_t status) {
    if (status != CUDNN_STATUS_SUCCESS)
        refusal = NULL;
    return status;
}

void cudnnGetLastErrorString(char *message, size_t max_size) {
    TRACE();
    planner()->last_error_string(message, max_size);
    if (refusal)
        snprintf(message, max_size, "%s", refusal);
    refusal = NULL;
}

// Alpha and beta that the program never sets poison the result, since no default is promised.
static void begin_operation(Descriptor *descriptor, Role output) {
    descriptor->plan.convolution = (Convolution){.output = output, .alpha = NAN, .beta = NAN};
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t *descriptor) {
    TRACE();
    cudnnBackendDescriptor_t real = NULL;
    cudnnStatus_t status = planner()->create(descriptorType, descriptor ? &real : NULL);
    if (status != CUDNN_STATUS_SUCCESS || !descriptor)
        return forwarded(status);
    Descriptor *self = object_create(OBJECT_DESCRIPTOR, sizeof *self);
    self->type = descriptorType;
    self->real = real;
    if (descriptorType == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        begin_operation(self, ROLE_Y);
    if (descriptorType == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
        begin_operation(self, ROLE_X);
    if (descriptorType == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR)
        begin_operation(self, ROLE_W);
    *descriptor = self;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
    TRACE();
    if (!descriptor)
        return forwarded(planner()->destroy(NULL));
    object_check(descriptor, OBJECT_DESCRIPTOR);
    Descriptor *self = descriptor;
    object_destroy(&self->object);
    return forwarded(planner()->destroy(self->real));
}

// The real descriptors behind an attribute's values, for the caller to free. NULL for other values.
static cudnnBackendDescriptor_t *unwrap(cudnnBackendAttributeType_t type, int64_t count, const void *values) {
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR || count <= 0 || !values)
        return NULL;
    cudnnBackendDescriptor_t *reals = allocate((size_t)count * sizeof *reals);
    for (int64_t i = 0; i < count; i++) {
        const Descriptor *wrapper = ((const cudnnBackendDescriptor_t *)values)[i];
        object_check(wrapper, OBJECT_DESCRIPTOR);
        reals[i] = wrapper->real;
    }
    return reals;
}

// The attribute through which a descriptor takes a handle, if it needs one.
static int handle_attribute(const Descriptor *self) {
    return self->type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR   ? CUDNN_ATTR_OPERATIONGRAPH_HANDLE
           : self->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR ? CUDNN_ATTR_EXECUTION_PLAN_HANDLE
                                                                   : -1;
}

static cudnnStatus_t set_handle(Descriptor *self, cudnnBackendAttributeName_t name, int64_t count,
                                const cudnnHandle_t *handle) {
    if ((int)name != handle_attribute(self) || count != 1 || !handle || self->finalized)
        return refuse(CUDNN_STATUS_BAD_PARAM, "a handle cannot be set that way");
    object_check_current(*handle, OBJECT_CUDNN);
    self->has_handle = true;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType, int64_t elementCount,
                                       const void *arrayOfElements) {
    TRACE();
    if (!descriptor)
        return refuse(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the descriptor is null");
    object_check(descriptor, OBJECT_DESCRIPTOR);
    Descriptor *self = descriptor;
    if (attributeType == CUDNN_TYPE_HANDLE)
        return set_handle(self, attributeName, elementCount, arrayOfElements);
    cudnnBackendDescriptor_t *reals = unwrap(attributeType, elementCount, arrayOfElements);
    cudnnStatus_t status = planner()->set(self->real, attributeName, attributeType, elementCount,
                                          reals ? reals : arrayOfElements);
    free(reals);
    if (status == CUDNN_STATUS_SUCCESS)
        record_attribute(self, attributeName, attributeType, elementCount, arrayOfElements);
    return forwarded(status);
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t requestedElementCount, int64_t *elementCount,
                                       void *arrayOfElements) {
    TRACE();
    if (!descriptor)
        return refuse(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the descriptor is null");
    object_check(descriptor, OBJECT_DESCRIPTOR);
    const Descriptor *self = descriptor;
    if (attributeName == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE && self->finalized &&
        is_compiled_at_run_time(&self->plan)) {
        *(int64_t *)arrayOfElements = self->plan.workspace_bytes;
        if (elementCount)
            *elementCount = 1;
        return CUDNN_STATUS_SUCCESS;
    }
    cudnnBackendDescriptor_t *reals = unwrap(attributeType, requestedElementCount, arrayOfElements);
    cudnnStatus_t status = planner_get(self->real, attributeName, attributeType, requestedElementCount,
                                       elementCount, reals ? reals : arrayOfElements);
    bool hands_on_plan =
        attributeName == CUDNN_ATTR_ENGINEHEUR_RESULTS || attributeName == CUDNN_ATTR_ENGINECFG_ENGINE;
    if (status == CUDNN_STATUS_SUCCESS && reals && hands_on_plan)
        for (int64_t i = 0; i < requestedElementCount; i++) {
            Descriptor *result = ((cudnnBackendDescriptor_t *)arrayOfElements)[i];
            result->plan = self->plan;
            result->unsimulated = self->unsimulated;
        }
    free(reals);
    return forwarded(status);
}

static void trace_plan(const Plan *plan) {
    static const char *const directions[ROLES] = {"forward", "data", "filter"};
    static const char *const note_names[] = {
        "TENSOR_CORE",
        "DOWN_CONVERT_INPUTS",
        "REDUCED_PRECISION_REDUCTION",
        "FFT",
        "NONDETERMINISTIC",
        "WINOGRAD",
        "WINOGRAD_TILE_4x4",
        "WINOGRAD_TILE_6x6",
        "WINOGRAD_TILE_13x13",
        "STRICT_NAN_PROP",
    };
    char notes[256] = "none";
    int length = 0;
    for (size_t note = 0; note < COUNT_OF(note_names); note++)
        if (plan->notes.numerical >> note & 1)
            length += snprintf(notes + length, sizeof notes - (size_t)length, "%s%s", length ? "," : "",
                               note_names[note]);
    const Convolution *convolution = &plan->convolution;
    trace_line("plan direction=%s%s%s type=%s notes=%s workspace=%jd", directions[convolution->output],
               tensor_count(&convolution->tensors[ROLE_BIAS]) ? "+bias" : "",
               convolution->relu ? "+relu" : "", type_name(convolution->tensors[ROLE_X].type), notes,
               (intmax_t)plan->workspace_bytes);
}

static void complete_plan(Descriptor *self) {
    if (self->unsimulated)
        violation("cuDNN plans with %s are not simulated", self->unsimulated);
    Plan *plan = &self->plan;
    plan->workspace_bytes = planner_workspace_bytes(self->real, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
    plan->convolution.rounding = plan->notes.numerical >> CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS & 1
                                     ? ROUND_FP16
                                 : plan->notes.numerical >> CUDNN_NUMERICAL_NOTE_TENSOR_CORE & 1 ? ROUND_TF32
                                                                                                 : ROUND_NONE;
    trace_plan(plan);
}

static cudnnStatus_t attach_device(const Descriptor *self) {
    switch (self->type) {
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
        return planner_attach_device(self->real, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
        return planner_attach_device(self->real, CUDNN_ATTR_ENGINE_DEVICEPROP);
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
        return planner_attach_device(self->real, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    default:
        return CUDNN_STATUS_SUCCESS;
    }
}

// The real library would compile for most of a second, and then fail to load the result.
static cudnnStatus_t finalize_for_interpreter(Descriptor *self) {
    const char *wanted = getenv("CUDASIM_INTERPRET");
    const bool convolves = tensor_count(&self->plan.convolution.tensors[ROLE_W]) > 0;
    if (!wanted || *wanted != '1' || convolves)
        return refuse(CUDNN_STATUS_NOT_SUPPORTED, "engines compiled at run time are not simulated");
    trace_line("interpreted workspace=%jd", (intmax_t)self->plan.workspace_bytes);
    self->finalized = true;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
    TRACE();
    if (!descriptor)
        return refuse(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the descriptor is null");
    object_check(descriptor, OBJECT_DESCRIPTOR);
    Descriptor *self = descriptor;
    if (self->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR && is_compiled_at_run_time(&self->plan))
        return finalize_for_interpreter(self);
    if (handle_attribute(self) >= 0 && !self->has_handle)
        return refuse(CUDNN_STATUS_BAD_PARAM, "the descriptor was given no handle");
    cudnnStatus_t status = attach_device(self);
    if (status == CUDNN_STATUS_SUCCESS)
        status = planner_finalize(self->real);
    if (status != CUDNN_STATUS_SUCCESS)
        return forwarded(status);
    self->finalized = true;
    if (self->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
        complete_plan(self);
    return CUDNN_STATUS_SUCCESS;
}
