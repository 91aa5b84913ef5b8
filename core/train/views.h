// Test-time augmentation: the model run on several views of each image, and their answers averaged.
#pragma once

#include "core/train/pass.h"

// In pixels, down and to the right. Odd views are mirrored too.
int view_shift(const Engine *engine, int view);

Tensor *views_add(const Engine *engine, Pass *pass, PassLayout layout);
