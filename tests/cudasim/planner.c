#include "tests/cudasim/planner.h"

#include "tests/cudasim/device.h"

#include <dlfcn.h>
#include <string.h>

// The build gives the full path.
#ifndef CUDNN_LIBRARY
#define CUDNN_LIBRARY "libcudnn.so.9"
#endif

// Present when the program runs under LeakSanitizer.
void __lsan_disable(void) __attribute__((weak));
void __lsan_enable(void) __attribute__((weak));

static void *symbol(void *library, const char *name) {
    void *address = dlsym(library, name);
    if (!address)
        violation("%s lacks %s", CUDNN_LIBRARY, name);
    return address;
}

const Planner *planner(void) {
    static Planner real;
    if (real.create)
        return &real;
    void *library = dlopen(CUDNN_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        violation("cannot load the real cuDNN: %s", dlerror());
#define FIND(function) ((__typeof__(function) *)symbol(library, #function))
    real = (Planner){
        FIND(cudnnBackendCreateDescriptor), FIND(cudnnBackendDestroyDescriptor),
        FIND(cudnnBackendSetAttribute),     FIND(cudnnBackendGetAttribute),
        FIND(cudnnBackendFinalize),         FIND(cudnnGetVersion),
        FIND(cudnnGetCudartVersion),        FIND(cudnnGetErrorString),
        FIND(cudnnGetLastErrorString),
    };
#undef FIND
    return &real;
}

// The libraries that cuDNN loads as it looks at engines leak when they find no GPU.
static void excuse_leaks(bool excused) {
    if (__lsan_disable)
        (excused ? __lsan_disable : __lsan_enable)();
}

cudnnStatus_t planner_finalize(cudnnBackendDescriptor_t descriptor) {
    excuse_leaks(true);
    cudnnStatus_t status = planner()->finalize(descriptor);
    excuse_leaks(false);
    return status;
}

cudnnStatus_t planner_get(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                          cudnnBackendAttributeType_t type, int64_t capacity, int64_t *count, void *values) {
    excuse_leaks(true);
    cudnnStatus_t status = planner()->get(descriptor, name, type, capacity, count, values);
    excuse_leaks(false);
    return status;
}

static void expect_success(cudnnStatus_t status, const char *goal) {
    if (status == CUDNN_STATUS_SUCCESS)
        return;
    char reason[512] = "";
    planner()->last_error_string(reason, sizeof reason);
    violation("the real cuDNN would not %s: %s; %s", goal, planner()->error_string(status), reason);
}

cudnnStatus_t planner_attach_device(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name) {
    static cudnnBackendDescriptor_t device;
    if (!device) {
        char json[1024];
        device_describe(json, sizeof json);
        expect_success(planner()->create(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &device), "describe a device");
        expect_success(planner()->set(device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                      (int64_t)strlen(json), json),
                       "read the device's description");
        expect_success(planner_finalize(device), "accept the device");
    }
    return planner()->set(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &device);
}

static uint32_t note_bits(cudnnBackendDescriptor_t engine, cudnnBackendAttributeName_t name,
                          cudnnBackendAttributeType_t type) {
    int notes[32];
    int64_t count = 0;
    expect_success(planner_get(engine, name, type, COUNT_OF(notes), &count, notes), "list an engine's notes");
    uint32_t bits = 0;
    for (int64_t i = 0; i < count; i++)
        bits |= 1u << notes[i];
    return bits;
}

Notes planner_notes(cudnnBackendDescriptor_t engine_config) {
    cudnnBackendDescriptor_t engine;
    int64_t count = 0;
    expect_success(planner()->create(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine), "create an engine");
    expect_success(planner_get(engine_config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                               &count, &engine),
                   "name a configuration's engine");
    Notes notes = {note_bits(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE),
                   note_bits(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE)};
    planner()->destroy(engine);
    return notes;
}

int64_t planner_workspace_bytes(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name) {
    int64_t bytes = 0, count = 0;
    expect_success(planner_get(descriptor, name, CUDNN_TYPE_INT64, 1, &count, &bytes),
                   "size a plan's workspace");
    return bytes;
}
