// Predicted masks, as PNG files.
#pragma once

#include "datasets/common/queries.h"

// Writes the likeliest class of each pixel at the photo's own size. `probabilities` are [H, W, classes].
bool write_mask(const char *path, Pool *pool, const Query *query, const Field *target,
                const float *probabilities);
