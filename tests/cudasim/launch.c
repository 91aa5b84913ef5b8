// Kernel launches: their limits, and the freezing of their arguments.
#include "tests/cudasim/fault.h"
#include "tests/cudasim/grid.h"
#include "tests/cudasim/stream.h"

#include <dlfcn.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

typedef struct {
    Grid grid;
    alignas(64) char arguments[];
} Launch;

typedef struct KernelName {
    CudasimKernel *kernel;
    char text[160];
    struct KernelName *next;
} KernelName;

// Kernels are seldom exported, so this gives what `addr2line -Cfe` needs.
static const char *name_of(CudasimKernel *kernel) {
    static KernelName *names;
    for (const KernelName *name = names; name; name = name->next)
        if (name->kernel == kernel)
            return name->text;
    KernelName *name = allocate(sizeof *name);
    *name = (KernelName){kernel, "a kernel", names};
    names = name;
    Dl_info module;
    if (dladdr((void *)kernel, &module))
        snprintf(name->text, sizeof name->text, "the kernel at %s %#tx", basename(module.dli_fname),
                 (char *)kernel - (char *)module.dli_fbase);
    return name->text;
}

static bool is_foreign_pointer(void *word) {
    // Heaps, stacks and mappings lie in the top half of user space. Lower values are likelier to be numbers.
    if ((uintptr_t)word >> 46 != 1)
        return false;
    const Allocation *allocation = allocation_near(word);
    if (allocation)
        return allocation->object.kind != OBJECT_DEVICE_MEMORY ||
               allocation->object.device != device_current();
    char byte;
    return process_vm_readv(getpid(), &(struct iovec){&byte, 1}, 1, &(struct iovec){word, 1}, 1, 0) == 1;
}

// Carrying a host pointer is legal, and padding often holds a stale one. So such words are not reported,
// but bent to fault if the kernel follows them.
static void bend_foreign_pointers(char *arguments, size_t bytes) {
    for (size_t offset = 0; offset + sizeof(void *) <= bytes; offset += sizeof(void *)) {
        void *word;
        memcpy(&word, arguments + offset, sizeof word);
        if (is_foreign_pointer(word))
            memcpy(arguments + offset, &(uintptr_t){(uintptr_t)word | UNREACHABLE_BITS}, sizeof word);
    }
}

static void run_launch(const void *arguments) {
    const Launch *launch = arguments;
    Grid grid = launch->grid;
    grid.arguments = launch->arguments;
    grid_run(&grid);
}

static bool fits(dim3 size, unsigned x, unsigned y, unsigned z) {
    return size.x && size.y && size.z && size.x <= x && size.y <= y && size.z <= z;
}

static bool is_cooperative(const cudaLaunchConfig_t *config) {
    if (!config->numAttrs)
        return false;
    if (config->numAttrs > 1 || config->attrs->id != cudaLaunchAttributeCooperative)
        violation("the only launch attribute that is simulated is cudaLaunchAttributeCooperative");
    return config->attrs->val.cooperative;
}

cudaError_t cudasim_launch(const cudaLaunchConfig_t *config, CudasimInvoke *invoke, CudasimKernel *kernel,
                           const void *arguments, size_t bytes) {
    LOCK();
    REQUIRE(config && kernel && (config->attrs || !config->numAttrs), cudaErrorInvalidValue);
    dim3 grid = config->gridDim, block = config->blockDim;
    bool cooperative = is_cooperative(config);
    trace_call("cudaLaunchKernelEx", "grid=%u,%u,%u block=%u,%u,%u%s", grid.x, grid.y, grid.z, block.x,
               block.y, block.z, cooperative ? " cooperative" : "");
    TRY(device_status());
    stream_check(config->stream);
    if (config->dynamicSmemBytes)
        violation("dynamic shared memory is not simulated");
    REQUIRE(config->stream->object.device == device_current(), cudaErrorInvalidResourceHandle);
    REQUIRE(fits(grid, INT32_MAX, 65535, 65535) && fits(block, 1024, 1024, 64) &&
                block.x * block.y * block.z <= MAX_BLOCK_THREADS,
            cudaErrorInvalidConfiguration);
    REQUIRE(!cooperative ||
                (uint64_t)grid.x * grid.y * grid.z <= device_resident_blocks(block.x * block.y * block.z),
            cudaErrorCooperativeLaunchTooLarge);

    Launch *launch = allocate(sizeof *launch + bytes);
    launch->grid = (Grid){
        .grid_size = {grid.x, grid.y, grid.z},
        .block_size = {block.x, block.y, block.z},
        .invoke = invoke,
        .kernel = kernel,
        .cooperative = cooperative,
    };
    memcpy(launch->arguments, arguments, bytes);
    bend_foreign_pointers(launch->arguments, bytes);
    Work *work = work_create(WORK_KERNEL, name_of(kernel), run_launch, launch, sizeof *launch + bytes);
    free(launch);
    return remember(stream_submit(config->stream, work));
}
