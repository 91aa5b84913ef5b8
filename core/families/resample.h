// Position embeddings for another number of patches.
#pragma once

#include "core/base/common.h"

// The side of the square grid that follows a class token in so many rows, or 0.
int grid_side(int64_t rows);

// [1 + side * side, width] to [1 + new_side * new_side, width], by PyTorch's bicubic interpolation.
void resample_grid(const float *from, int side, int width, int new_side, float *to);
