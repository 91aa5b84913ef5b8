#include "tests/cudasim/planner.h"

#include "tests/cudasim/device.h"

#include <dlfcn.h>
#include <string.h>

// The build gives the full path.
#ifndef CUDNN_LIBRARY
#define CUDNN_LIBRARY "libcudnn.so.9"
#endif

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
        FIND(cudnnGetErrorString),          FIND(cudnnGetLastErrorString),
    };
#undef FIND
    return &real;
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
        expect_success(planner()->finalize(device), "accept the device");
    }
    return planner()->set(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &device);
}

uint32_t planner_notes(cudnnBackendDescriptor_t engine_config) {
    cudnnBackendDescriptor_t engine;
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t count = 0;
    expect_success(planner()->create(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine), "create an engine");
    expect_success(planner()->get(engine_config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                  1, &count, &engine),
                   "name a configuration's engine");
    expect_success(planner()->get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                  COUNT_OF(notes), &count, notes),
                   "list an engine's notes");
    planner()->destroy(engine);
    uint32_t bits = 0;
    for (int64_t i = 0; i < count; i++)
        bits |= 1u << notes[i];
    return bits;
}

int64_t planner_workspace_bytes(cudnnBackendDescriptor_t plan) {
    int64_t bytes = 0, count = 0;
    expect_success(
        planner()->get(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &count, &bytes),
        "size a plan's workspace");
    return bytes;
}
