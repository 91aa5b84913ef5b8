// The host's part of augmentation. It draws what will be done to each image of a pass, and changes the
// targets to match. The pixels are left to the device.
#pragma once

#include "core/loader/loader_job.h"

// One thread's own.
typedef struct {
    int32_t *spare_mask; // only where there are masks
    bool ok;
    Error error;
} AugmentWorker;

typedef struct {
    const LoaderJob *job;
    PassLayout layout;
    AugmentWorker *workers;
    int worker_count;
} Augmenter;

// A pass whose StepValues and fields have been read, apart from windows of whole images.
typedef struct {
    char *memory;
    int samples;            // less the partner of the last
    const int64_t *records; // of them all
    int batch_samples;      // of its step, over all ranks
    int64_t epoch;
    uint64_t order_key; // of that epoch
    bool has_inputs;    // otherwise only its targets are wanted
} ReadPass;

static inline const StepValues *pass_step_values(const ReadPass *pass) {
    return (const void *)pass->memory;
}

bool augmenter_open(Pool *pool, Augmenter *augmenter, const LoaderJob *job);
bool augment_pass(const Augmenter *augmenter, const ReadPass *pass);
