// What chance chooses for one image, with the distributions of torchvision. Each draw is a function of its
// key, so images of the same size that share a key are changed alike. Every `size` is [H, W].
#pragma once

#include "core/data/augmentation.h"
#include "core/ops/image_edit.h"
#include "core/ops/mix.h"
#include "core/ops/resample.h"

// Of an image of `whole` pixels that is all at hand, for a result of `size`.
Crop draw_crop(const Augmentation *augment, uint64_t key, const int whole[2], const int size[2]);

// Fills in as many as augmentation_edits says.
void draw_edits(const Augmentation *augment, uint64_t key, const int size[2], ImageEdit *edits);

// Alternating flips are not left to chance, so the caller adds them.
View draw_view(const Augmentation *augment, uint64_t key);

Blanks draw_blanks(const Augmentation *augment, uint64_t key, const int size[2]);

// One for a whole batch.
Mix draw_mix(const Augmentation *augment, uint64_t key, const int size[2]);
