// The real cuDNN, which checks descriptors and chooses engines without a GPU if it is told about one.
#pragma once

#include <cudnn.h>
#include <stdint.h>

typedef struct {
    __typeof__(cudnnBackendCreateDescriptor) *create;
    __typeof__(cudnnBackendDestroyDescriptor) *destroy;
    __typeof__(cudnnBackendSetAttribute) *set;
    __typeof__(cudnnBackendGetAttribute) *get;
    __typeof__(cudnnBackendFinalize) *finalize;
    __typeof__(cudnnGetVersion) *version;
    __typeof__(cudnnGetCudartVersion) *runtime_version;
    __typeof__(cudnnGetErrorString) *error_string;
    __typeof__(cudnnGetLastErrorString) *last_error_string;
} Planner;

// Loads the library at the first call.
const Planner *planner(void);

// The rest take the real library's descriptors.
cudnnStatus_t planner_finalize(cudnnBackendDescriptor_t descriptor);
cudnnStatus_t planner_get(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                          cudnnBackendAttributeType_t type, int64_t capacity, int64_t *count, void *values);

// The simulated device, in place of a handle.
cudnnStatus_t planner_attach_device(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name);

// A bit for each of an engine's notes.
typedef struct {
    uint32_t numerical, behaviour;
} Notes;

Notes planner_notes(cudnnBackendDescriptor_t engine_config);

// Of a plan or a configuration, which each have an attribute for it.
int64_t planner_workspace_bytes(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name);
