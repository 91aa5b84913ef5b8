// What the CUDA backend asks of a kernel. Both C and CUDA C++ include this.
//
// `run` only queues work on the call's stream. It is recorded once and then replayed, so it may not
// allocate, wait, or read anything that changes between steps: that is what StepValues is for.
//
// Every op has one plain kernel, which is the reference. A kernel with a name is a candidate: it may take
// several ops at once, and runs only where tuning has found it right and faster.
#pragma once

#include <cuda_runtime_api.h>
#include <math.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "core/base/random.h"
#include "core/graph/backend.h"
#include "core/ops/attention.h"
#include "core/ops/average.h"
#include "core/ops/batch_norm.h"
#include "core/ops/bias.h"
#include "core/ops/cached_attention.h"
#include "core/ops/class_token.h"
#include "core/ops/clear_padding.h"
#include "core/ops/column_embedding.h"
#include "core/ops/concat.h"
#include "core/ops/conv_transpose.h"
#include "core/ops/crop.h"
#include "core/ops/detection_loss.h"
#include "core/ops/dropout.h"
#include "core/ops/embedding.h"
#include "core/ops/image_edit.h"
#include "core/ops/input.h"
#include "core/ops/layer_norm.h"
#include "core/ops/layer_scale.h"
#include "core/ops/loss.h"
#include "core/ops/member_scale.h"
#include "core/ops/mix.h"
#include "core/ops/multiply.h"
#include "core/ops/muon.h"
#include "core/ops/pooling.h"
#include "core/ops/position_embedding.h"
#include "core/ops/query_biases.h"
#include "core/ops/recurrent.h"
#include "core/ops/relative_attention.h"
#include "core/ops/rotary.h"
#include "core/ops/segment_memory.h"
#include "core/ops/sequence_pooling.h"
#include "core/ops/sinusoids.h"
#include "core/ops/softmax.h"
#include "core/ops/suppression.h"
#include "core/ops/upsample.h"
#include "core/ops/weighted_part.h"

struct Device;

typedef struct {
    const Op *op; // the first of `op_count`
    int op_count, variant;
    struct Device *device;
    const struct CudaKernel *kernel;

    // Of the branch that it is queued on, and so known only to `run`.
    const struct Branch *branch;
    cudaStream_t stream;
    unsigned *tickets; // [MOST_TICKETS] counters, which are zero between kernels

    // Set by the kernel.
    void *plan;
    const char *algorithm;
    int64_t workspace_bytes;
} CudaCall;

enum { MOST_TICKETS = 4096 };

typedef struct CudaKernel {
    const char *op; // by name, because the op types live in the program; NULL where `match` looks itself
    bool (*run)(const CudaCall *call, const Operands *data); // data[i] goes with op[i]
    bool (*prepare)(CudaCall *call);                         // may be NULL
    void (*discard)(CudaCall *call);                         // may be NULL

    const char *name;
    int (*match)(const struct Device *device, OpSpan rest); // how many of these ops it would take, or 0
    int variants;                                           // where it has more than one way to do so
    bool is_library;  // the variants are a library's algorithms, and not code of ours
    bool takes_whole; // of a run of like ops, so it is not offered from the middle of one
} CudaKernel;

#define REGISTER(name) extern const CudaKernel name;
#include "generated/CudaKernel.h"
#undef REGISTER

// Fails with "CUDA could not ACTION: ..." unless the status is success.
bool cuda_check(cudaError_t status, const char *action);

// Queues the zeroing of some memory.
static inline bool cuda_clear(const CudaCall *call, void *memory, int64_t bytes) {
    return cuda_check(cudaMemsetAsync(memory, 0, (size_t)bytes, call->stream), "clear memory");
}

// The GPU's multiprocessors.
int cuda_processors(const struct Device *device);

// Whether the span has an op of this type at `index`.
static inline bool span_has(OpSpan span, int index, const char *type) {
    return index < span.count && strcmp(span.ops[index].type->name, type) == 0;
}

// The same, where its first input is the result of the op before it.
static inline bool span_continues(OpSpan span, int index, const char *type) {
    return span_has(span, index, type) && span.ops[index].in[0] == span.ops[index - 1].out[0];
}

// Whether the call must store the result of its op number `index`.
static inline bool call_exports(const CudaCall *call, int index) {
    OpSpan span = {call->op, call->op_count};
    return span_exports(span, call->op[index].out[0]);
}

// A bias op's values in the type of its result, which is how cuBLASLt and cuDNN want them.
static inline void *library_bias(const Operands *data) {
    return data->in[data->in[BIAS_HALF_VALUES] ? BIAS_HALF_VALUES : BIAS_VALUES];
}

// What a part of a workspace takes, so that the next is aligned for any library.
static inline int64_t workspace_room(int64_t bytes) {
    return round_up(bytes, 256);
}

// Adds a part to the call's workspace, and returns its offset.
static inline int64_t workspace_reserve(CudaCall *call, int64_t bytes) {
    int64_t offset = call->workspace_bytes;
    call->workspace_bytes += workspace_room(bytes);
    return offset;
}

// Copies from[rows, width] to a tensor of another type or size. What `from` lacks is zeros.
bool cuda_convert(const CudaCall *call, const void *from, const Tensor *from_like, void *to,
                  const Tensor *to_like, bool accumulate);

// The sums down dy[rows, width], for the op's out[slot]. It uses the start of the workspace.
int64_t cuda_bias_gradient_bytes(const CudaCall *call, const Tensor *dy);
bool cuda_bias_gradient(const CudaCall *call, const Operands *data, const void *dy, const Tensor *dy_like,
                        int slot);

// The kernels of the Probe.
bool cuda_fill(const CudaCall *call, void *values, const Tensor *tensor, Interval domain, int64_t first);
bool cuda_compare(const CudaCall *call, const void *values, const void *expected, const Tensor *tensor,
                  Comparison *zeroed);
bool cuda_hold(const CudaCall *call, double seconds);

#ifdef __cplusplus
}
#endif
