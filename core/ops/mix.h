// Mixup and cutmix: each of N images is mixed with the next. So there are N + 1 of them, and N results.
#pragma once

#include "core/ops/input.h"

// Zeros leave the images as they are.
typedef struct {
    float share; // of the partner, outside the patch
    Patch patch; // that is the partner's alone
} Mix;

enum {
    MIX_IMAGES, // [N + 1, H, W, C]
    MIX_RULE,   // one Mix for all, as U8 [1, sizeof(Mix)]
};

extern const OpType mix_op;

EVERYWHERE float mix_share(const Mix *mix, int h, int w) {
    return patch_has(&mix->patch, h, w) ? 1 : mix->share;
}

// Over an image of [H, W].
static inline float mix_mean_share(const Mix *mix, const int size[2]) {
    const Patch *patch = &mix->patch;
    const double pasted =
        (double)(patch->end[0] - patch->begin[0]) * (patch->end[1] - patch->begin[1]) / size[0] / size[1];
    return (float)(pasted + (1 - pasted) * mix->share);
}
