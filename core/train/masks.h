// The host's work on a loaded pass whose samples have a label for each pixel or step.
#pragma once

#include "core/train/batching.h"

// Moves each mask as the device will move its image. What a shift brings in has no class.
void move_masks(const SampleFormat *format, const Augmentation *augmentation, PassLayout layout, int samples,
                char *memory, int32_t *spare);

// The labels that are not negative.
int64_t count_labels(const int32_t *labels, int64_t count);
