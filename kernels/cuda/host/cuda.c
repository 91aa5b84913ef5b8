#include "kernels/cuda/host/cuda.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/path.h"
#include "core/ranks/ranks.h"
#include "generated/interface.h"
#include "kernels/cuda/plugin.h"

enum { DRIVER_STUB = 34, DRIVER_NO_DEVICE = 100, DRIVER_MISMATCH = 803 }; // values of CUresult

int cuda_device_count(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int (*initialise)(unsigned) = driver ? (int (*)(unsigned))dlsym(driver, "cuInit") : NULL;
    int (*count_devices)(int *) = driver ? (int (*)(int *))dlsym(driver, "cuDeviceGetCount") : NULL;
    int count = 0, status = initialise && count_devices ? initialise(0) : DRIVER_STUB;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (status == 0)
        status = count_devices(&count);
    if (status == DRIVER_STUB)
        refuse("no NVIDIA driver is installed (libcuda.so.1 %s)",
               driver ? "is only a stub" : "was not found");
    else if (status == DRIVER_MISMATCH)
        refuse(
            "the NVIDIA driver's library and kernel module differ in version; a reboot usually mends that");
    else if (status != 0 && status != DRIVER_NO_DEVICE)
        refuse("the NVIDIA driver does not start (error %d); see what nvidia-smi says", status);
    else if (count == 0 && visible)
        refuse("the NVIDIA driver finds no GPU with CUDA_VISIBLE_DEVICES='%.100s'", visible);
    else if (count == 0)
        refuse("the NVIDIA driver finds no GPU");
    return status == 0 ? count : 0;
}

// NVIDIA's libraries often come from pip or conda, whose folders the dynamic linker does not search.
static bool load_from_packages(const char *library) {
    static const char *const folders[] = {"lib/python3*/*-packages/nvidia/*/lib", "lib64", "lib"};
    const char *roots[] = {getenv("VIRTUAL_ENV"),
                           getenv("CONDA_PREFIX"),
                           getenv("CUDA_HOME"),
                           "~/.local",
                           "/usr/local",
                           "/usr/local/cuda",
                           "/usr"};
    bool loaded = false;
    for (int i = 0; !loaded && i < COUNT_OF(roots) * COUNT_OF(folders); i++) {
        const char *root = roots[i / COUNT_OF(folders)];
        char pattern[PATH_MAX];
        glob_t found = {0};
        snprintf(pattern, sizeof pattern, "%s/%s/%s", root ? root : "", folders[i % COUNT_OF(folders)],
                 library);
        loaded = root && glob(pattern, GLOB_TILDE, NULL, &found) == 0 && dlopen(found.gl_pathv[0], RTLD_NOW);
        globfree(&found);
    }
    return loaded;
}

// The dynamic linker names the first library that it lacks, as in "libcudnn.so.9: cannot open ...".
static void *load_with_libraries(const char *path) {
    enum { MOST_LIBRARIES = 8 };
    char problem[1024] = "", library[NAME_MAX];
    for (int attempt = 0; attempt < MOST_LIBRARIES; attempt++) {
        void *loaded = dlopen(path, RTLD_NOW);
        if (loaded)
            return loaded;
        snprintf(problem, sizeof problem, "%s", dlerror());
        snprintf(library, sizeof library, "%.*s", (int)strcspn(problem, ":"), problem);
        if (!starts_with(library, "lib") || !load_from_packages(library))
            break;
    }
    refuse("%s", problem);
    return NULL;
}

static BackendOpener *load_plugin(void) {
    static const char *const places[] = {"trainer-cuda.so", "../lib/trainer/trainer-cuda.so", NULL};
    char beside[PATH_MAX];
    const char *path = getenv("TRAINER_CUDA_PLUGIN");
    if (!path || !*path)
        path = path_near_program(places, beside);
    if (!path) {
        refuse("this trainer was built without CUDA (there is no trainer-cuda.so beside it); install the "
               "CUDA toolkit and cuDNN 9, and run make again");
        return NULL;
    }
    void *plugin = load_with_libraries(path);
    if (!plugin)
        refuse("the CUDA plug-in does not load (%s). It needs the CUDA runtime, cuBLAS and cuDNN 9: install "
               "them, or add their folders to LD_LIBRARY_PATH",
               error_last()->message);
    const PluginHost host = {error_last, load_with_libraries, ranks_agree, ranks_broadcast};
    PluginEntry *entry = plugin ? (PluginEntry *)dlsym(plugin, "trainer_cuda_plugin") : NULL;
    BackendOpener *opener = entry ? entry(PLUGIN_INTERFACE, &host) : NULL;
    if (plugin && !opener)
        refuse("%s was built for another version of trainer; run make again", path);
    return opener;
}

bool cuda_is_present(int gpu) {
    const int count = cuda_device_count();
    if (count > 0 && gpu >= count)
        refuse("there is no cuda:%d; this machine has %d GPU%s, numbered from 0", gpu, count,
               count == 1 ? "" : "s");
    return gpu < count;
}

Backend *cuda_open(int gpu) {
    BackendOpener *opener = cuda_is_present(gpu) ? load_plugin() : NULL;
    return opener ? opener(gpu) : NULL;
}
