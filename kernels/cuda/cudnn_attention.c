// Attention on tensor cores, as candidates beside attention.cu. Both save the same numbers for the backward
// pass, so either forward kernel goes with either backward one.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/attention_padding.h"
#include "kernels/cuda/attention_plan.h"
#include "kernels/cuda/device.h"

enum { KEY_TILE = 128 };

static bool is_backward(const Op *op) {
    return op->in[ATTENTION_BACKWARD_Y] != NULL;
}

// Unless it is given lengths, cuDNN's backward pass can count the keys that would fill its last tile, and
// give NaNs. The frontend's own remedy uploads lengths from a temporary, which a recorded graph would
// outlive.
static bool needs_full_lengths(const Op *op) {
    return is_backward(op) && !op->in[ATTENTION_LENGTHS] && attention_shape(op).time % KEY_TILE != 0;
}

static FusedAttention problem_of(const Op *op) {
    const AttentionShape shape = attention_shape(op);
    return (FusedAttention){
        .pass = is_backward(op)            ? FUSED_BACKWARD
                : op->out[ATTENTION_SAVED] ? FUSED_FORWARD
                                           : FUSED_EVALUATION,
        .type = op->in[0]->dtype == DTYPE_F16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16,
        .samples = shape.samples,
        .time = shape.time,
        .heads = shape.heads,
        .head_size = shape.head_size,
        .causal = shape.causal,
        .has_lengths = op->in[ATTENTION_LENGTHS] || needs_full_lengths(op),
    };
}

static int match(const Device *device, OpSpan rest) {
    const Op *op = &rest.ops[0];
    const AttentionShape shape = attention_shape(op);
    const DType dtype = op->in[0]->dtype;
    const int widest_head = device->architecture / 10 == 9 ? 256 : 128;
    // The frontend starts the engine's workspace right after a float for each query, aligned or not.
    const bool aligned = !is_backward(op) || tensor_bytes(op->in[ATTENTION_BACKWARD_SAVED]) % 16 == 0;
    // cuDNN's dropout draws from a generator of its own.
    return attention_plan_create && device->architecture >= 80 &&
           (dtype == DTYPE_BF16 || dtype == DTYPE_F16) && shape.head_size % 8 == 0 &&
           shape.head_size <= widest_head && shape.time > 1 && aligned && shape.dropout.rate == 0;
}

// A plan takes long to compile, and a model repeats its shapes.
typedef struct SharedPlan {
    const Device *device;
    FusedAttention problem;
    AttentionPlan *plan;
    int64_t workspace_bytes;
    int users;
    struct SharedPlan *next;
} SharedPlan;

// A device is used by one thread at a time, so only the list needs the lock, and devices compile side by
// side.
static SharedPlan *shared_plans;
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;

static SharedPlan *share(const Device *device, const FusedAttention *problem) {
    pthread_mutex_lock(&list_lock);
    SharedPlan *shared = shared_plans;
    while (shared && (shared->device != device || memcmp(&shared->problem, problem, sizeof *problem) != 0))
        shared = shared->next;
    if (!shared && (shared = malloc(sizeof *shared))) {
        *shared = (SharedPlan){device, *problem, .next = shared_plans};
        shared_plans = shared;
    }
    if (shared)
        shared->users++;
    pthread_mutex_unlock(&list_lock);
    return shared;
}

static void discard(CudaCall *call) {
    SharedPlan *shared = call->plan;
    call->plan = NULL;
    if (!shared || --shared->users > 0)
        return;
    pthread_mutex_lock(&list_lock);
    SharedPlan **link = &shared_plans;
    while (*link != shared)
        link = &(*link)->next;
    *link = shared->next;
    pthread_mutex_unlock(&list_lock);
    attention_plan_destroy(shared->plan);
    free(shared);
}

static bool prepare(CudaCall *call) {
    const size_t version = cudnnGetVersion();
    if (version == 91000 || version == 91001)
        return fail("attention has known faults in cuDNN 9.10.0 and 9.10.1; install 9.10.2 or later");
    const FusedAttention problem = problem_of(call->op);
    SharedPlan *shared = call->plan = share(call->device, &problem);
    if (!shared)
        return fail("out of memory");
    if (!shared->plan)
        shared->plan = attention_plan_create(&problem, cuda_dnn(call), &shared->workspace_bytes);
    if (!shared->plan)
        return false;
    // To repeat its bits, the backward pass stores a gradient for every pair of steps.
    if (shared->workspace_bytes > call->device->total_bytes / 8)
        return fail("cuDNN wants a workspace of %.0f MB, over an eighth of the GPU's memory",
                    (double)shared->workspace_bytes / 1e6);
    workspace_reserve(call, shared->workspace_bytes);
    if (needs_full_lengths(call->op))
        workspace_reserve(call, problem.samples * (int64_t)sizeof(int32_t));
    return true;
}

static bool attend(const CudaCall *call, const Operands *data, const FusedOperands *operands) {
    const SharedPlan *shared = call->plan;
    return attention_plan_run(shared->plan, cuda_dnn(call), operands) &&
           (!data->in[ATTENTION_LENGTHS] || attention_clear_padding(call, data));
}

static bool forward(const CudaCall *call, const Operands *data) {
    return attend(call, data,
                  &(FusedOperands){.qkv = data->in[ATTENTION_QKV],
                                   .y = data->out[ATTENTION_Y],
                                   .saved = data->out[ATTENTION_SAVED],
                                   .lengths = data->in[ATTENTION_LENGTHS],
                                   .workspace = data->workspace});
}

static bool backward(const CudaCall *call, const Operands *data) {
    FusedOperands operands = {.qkv = data->in[ATTENTION_BACKWARD_QKV],
                              .y = data->in[ATTENTION_BACKWARD_Y],
                              .saved = data->in[ATTENTION_BACKWARD_SAVED],
                              .lengths = data->in[ATTENTION_LENGTHS],
                              .dy = data->in[ATTENTION_BACKWARD_DY],
                              .dqkv = data->out[ATTENTION_QKV],
                              .workspace = data->workspace};
    if (needs_full_lengths(call->op)) {
        const SharedPlan *shared = call->plan;
        operands.lengths = (char *)data->workspace + workspace_room(shared->workspace_bytes);
        if (!attention_fill_lengths(call, operands.lengths))
            return false;
    }
    return attend(call, data, &operands);
}

const CudaKernel cudnn_attention_kernel = {
    "attention", forward, prepare, discard, .name = "cuDNN attention", .match = match,
};
const CudaKernel cudnn_attention_backward_kernel = {
    "attention_backward", backward, prepare, discard, .name = "cuDNN attention", .match = match,
};
