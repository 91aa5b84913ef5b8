// How an epoch is cut into batches and a batch into passes, and how a pass lies in memory.
#pragma once

#include "core/graph/program.h"
#include "core/train/dataset.h"

typedef struct {
    int64_t samples; // in an epoch, less any that are left out
    int batch_size, micro_batch;
    bool avoids_lone; // batch norm needs two samples in a pass
} Batching;

static inline int64_t batching_steps(const Batching *batching) {
    return divide_up(batching->samples, batching->batch_size);
}

// `step` may lie in any epoch.
static inline int batching_samples(const Batching *batching, int64_t step) {
    return (int)min64(batching->batch_size,
                      batching->samples - step % batching_steps(batching) * batching->batch_size);
}

static inline int batching_passes(const Batching *batching, int samples) {
    int64_t passes = divide_up(samples, batching->micro_batch);
    return (int)(batching->avoids_lone ? clamp64(samples / 2, 1, passes) : passes);
}

// The most samples in any pass. A short last batch can have larger passes than a full one.
static inline int batching_largest_pass(const Batching *batching) {
    int full = batching_samples(batching, 0), last = batching_samples(batching, batching_steps(batching) - 1);
    return (int)max64(divide_up(full, batching_passes(batching, full)),
                      divide_up(last, batching_passes(batching, last)));
}

// Byte offsets in STORAGE_BATCH, which starts with StepValues. Shorter passes keep the same offsets.
typedef struct {
    int64_t inputs, targets, flips, bytes;
} PassLayout;

static inline PassLayout pass_layout(const SampleFormat *format, const Batching *batching) {
    int64_t samples = batching_largest_pass(batching),
            inputs = round_up(sizeof(StepValues), TENSOR_ALIGNMENT);
    int64_t targets = inputs + round_up(samples * input_bytes(format), TENSOR_ALIGNMENT);
    int64_t flips = targets + samples * target_bytes(format);
    return (PassLayout){inputs, targets, flips, round_up(flips + samples, TENSOR_ALIGNMENT)};
}
