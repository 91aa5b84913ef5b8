// The host's work on a loaded pass whose samples are more than a plain array with one target each.
#pragma once

#include "core/train/batching.h"

// The time axis that sequences of up to this length get. There are few such sizes, so each can have a
// program.
int time_for_length(int length, int longest);

// Narrows the pass's padded sequences to the time that its longest needs, which it returns, and writes their
// lengths.
int pack_sequences(const SampleFormat *format, PassLayout layout, int samples, char *memory);

// Moves each mask as the device will move its image. What a shift brings in has no class.
void move_masks(const SampleFormat *format, const Augmentation *augmentation, PassLayout layout, int samples,
                char *memory, int32_t *spare);

// The labels that are not negative.
int64_t count_labels(const int32_t *labels, int64_t count);
