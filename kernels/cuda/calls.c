// Finds the kernels for calls, and queues them on their branches.
#include <stdio.h>
#include <stdlib.h>

#include "core/ops/exchange.h"
#include "kernels/cuda/device.h"

static const CudaKernel *const kernels[] = {
#define REGISTER(name) &(name),
#include "generated/CudaKernel.h"
};

// A candidate's id is 1 + its kernel's place * MOST_VARIANTS + its variant.
enum { MOST_VARIANTS = 8 };

typedef struct {
    CudaCall call;
    char name[sizeof((Candidate *)0)->name];
    cudaEvent_t done; // only once another branch has had to wait for it
} PreparedCall;

static void name_variant(const CudaKernel *kernel, int variant, char *name, size_t room) {
    snprintf(name, room, kernel->variants > 1 ? "%s %d" : "%s", kernel->name, variant + 1);
}

static int like_ops_before(OpSpan all, int index) {
    int count = 0;
    while (count < index && all.ops[index - count - 1].type == all.ops[index].type)
        count++;
    return count;
}

static int ops_taken(const Device *device, const CudaKernel *kernel, OpSpan all, int first) {
    if (!kernel->name || (kernel->op && !span_has(all, first, kernel->op)) ||
        (kernel->takes_whole && like_ops_before(all, first) % MOST_FUSED_OPS))
        return 0;
    return kernel->match(device, (OpSpan){all.ops + first, (int)min64(all.count - first, MOST_FUSED_OPS)});
}

int calls_candidates(Backend *backend, OpSpan all, int first, Candidate found[MOST_CANDIDATES]) {
    int count = 0;
    for (int i = 0; i < COUNT_OF(kernels); i++) {
        const int ops = ops_taken((Device *)backend, kernels[i], all, first);
        for (int variant = 0; ops && variant < max64(kernels[i]->variants, 1) && count < MOST_CANDIDATES;
             variant++) {
            Candidate *candidate = &found[count++];
            *candidate = (Candidate){.id = 1 + i * MOST_VARIANTS + variant,
                                     .op_count = ops,
                                     .is_alternative = kernels[i]->is_library && variant > 0};
            name_variant(kernels[i], variant, candidate->name, sizeof candidate->name);
        }
    }
    return count;
}

static const CudaKernel *kernel_for(const Call *call) {
    if (call->candidate)
        return kernels[(call->candidate - 1) / MOST_VARIANTS];
    for (int i = 0; i < COUNT_OF(kernels); i++)
        if (!kernels[i]->name && strcmp(kernels[i]->op, call->op->type->name) == 0)
            return kernels[i];
    return NULL;
}

bool calls_prepare(Backend *backend, Call *call) {
    const CudaKernel *kernel = kernel_for(call);
    if (!kernel)
        return fail("the CUDA backend has no kernel for %s", call->op->type->name);
    PreparedCall *prepared = call->kernel = calloc(1, sizeof *prepared);
    if (!prepared)
        return fail("out of memory");
    CudaCall *own = &prepared->call;
    *own = main_call((Device *)backend);
    own->op = call->op;
    own->op_count = call->op_count;
    own->variant = call->candidate ? (call->candidate - 1) % MOST_VARIANTS : 0;
    own->kernel = kernel;
    own->algorithm = kernel->name ? prepared->name : "CUDA kernel";
    if (kernel->name)
        name_variant(kernel, own->variant, prepared->name, sizeof prepared->name);
    if (kernel->prepare && !kernel->prepare(own))
        return false;
    call->algorithm = own->algorithm;
    call->workspace_bytes = own->workspace_bytes;
    return true;
}

void calls_discard(Backend *backend, Call *call) {
    PreparedCall *prepared = call->kernel;
    if (!prepared)
        return;
    if (prepared->call.kernel->discard) {
        device_drain((Device *)backend); // queued work may still use the plan
        prepared->call.kernel->discard(&prepared->call);
    }
    if (prepared->done)
        cudaEventDestroy(prepared->done);
    free(prepared);
    call->kernel = NULL;
}

static bool run_call(const CallList *list, const Call *call, const Branch *branch, const Memory *memory) {
    const CudaCall placed = call_on(((const PreparedCall *)call->kernel)->call, branch);
    Operands data[MOST_FUSED_OPS];
    for (int i = 0; i < call->op_count; i++)
        data[i] = call_operands(call, i, memory);
    return (list->on_trial && placed.kernel == &exchange_kernel) || placed.kernel->run(&placed, data);
}

int calls_recordable(const CallList *list) {
    for (int i = 0; i < list->count; i++) {
        const CudaCall *own = &((const PreparedCall *)list->calls[i].kernel)->call;
        if (own->kernel == &exchange_kernel && ((const ExchangeAttributes *)own->op->attributes)->unpaired)
            return i;
    }
    return list->count;
}

static bool follow(const Branch *later, const Branch *earlier) {
    const char *action = "order two branches";
    return cuda_check(cudaEventRecord(earlier->reached, earlier->stream), action) &&
           cuda_check(cudaStreamWaitEvent(later->stream, earlier->reached, 0), action);
}

// What came before `first` was joined, and its events may belong to a graph.
static bool run_linked(const CallList *list, const Call *call, const Call *first, const Branch *branch,
                       const Memory *memory) {
    const char *action = "order two branches";
    PreparedCall *own = call->kernel;
    const PreparedCall *awaited =
        call->waits_for && call->waits_for >= first ? call->waits_for->kernel : NULL;
    if (awaited && !cuda_check(cudaStreamWaitEvent(branch->stream, awaited->done, 0), action))
        return false;
    if (!run_call(list, call, branch, memory))
        return false;
    if (call->is_awaited && !own->done && !event_open(&own->done, cudaEventDisableTiming))
        return false;
    return !call->is_awaited || cuda_check(cudaEventRecord(own->done, branch->stream), action);
}

// A capture must get its side branch back even after a failure.
bool calls_queue(Device *device, const CallList *list, Range range, const Memory *memory) {
    const bool debugging = device->debugging && !list->on_trial;
    const bool branched = list->branched && !debugging && range.begin < range.end;
    const Call *first = list->calls + range.begin;
    bool ok = !branched || follow(&device->side, &device->main);
    for (const Call *call = first; ok && call < list->calls + range.end; call++) {
        ok = branched ? run_linked(list, call, first, call->aside ? &device->side : &device->main, memory)
                      : run_call(list, call, &device->main, memory);
        ok = ok && (!debugging || device_finish(device, "finish the op"));
        if (!ok && !list->on_trial)
            fail("%s, %s: %s", call->op->layer ? call->op->layer : "a sample", call->op->type->name,
                 error_last()->message);
    }
    const Error cause = *error_last();
    const bool joined = !branched || follow(&device->main, &device->side);
    if (!ok)
        *error_last() = cause;
    return ok && joined;
}
