#include "tests/cudasim/work.h"

#include "tests/cudasim/device.h"
#include "tests/cudasim/fault.h"

#include <stdlib.h>
#include <string.h>

Work *work_create(WorkKind kind, const char *name, void (*run)(const void *), const void *arguments,
                  size_t bytes) {
    Work *work = allocate(sizeof *work);
    *work = (Work){
        .kind = kind,
        .name = name,
        .run = run,
        .arguments = memcpy(allocate(bytes), arguments, bytes),
        .device = device_current(),
        .references = 1,
        .depth = 1,
    };
    return work;
}

void work_declare(Work *work, Span span, bool writes) {
    if (span.bytes)
        work->accesses[work->access_count++] = (Access){span, writes};
}

Work *work_retain(Work *chain) {
    if (chain)
        chain->references++;
    return chain;
}

void work_release(Work *chain) {
    if (!chain || --chain->references)
        return;
    while (chain) {
        Work *next = chain->next;
        free(chain->arguments);
        free(chain->branches);
        free(chain->place);
        free(chain);
        chain = next;
    }
}

static void execute_copy(const Work *work) {
    for (int i = 0; i < work->access_count; i++)
        memory_open_span(work->accesses[i].span);
    work->run(work->arguments);
    for (int i = 0; i < work->access_count; i++)
        memory_close_span(work->accesses[i].span);
}

void work_execute(const Work *work) {
    static uint64_t kernels_executed;
    if (work->kind == WORK_KERNEL && faults_apply_to(work->device) &&
        ++kernels_executed == settings()->fault_at)
        device_raise_sticky(cudaErrorIllegalAddress);
    if (device_status() != cudaSuccess)
        return;
    fault_blame(work->name);
    if (work->kind == WORK_COPY) {
        execute_copy(work);
    } else if (!settings()->skip_work) {
        memory_open_all();
        work->run(work->arguments);
    }
    fault_blame(NULL);
}
