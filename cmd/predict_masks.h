// Predicted masks, as PNG files.
#pragma once

#include "core/base/dictionary.h"
#include "datasets/queries.h"

// Set the first four fields of a zeroed one. Its pool needs freeing.
typedef struct {
    const char *folder;
    const Preprocessing *known;
    const char *const *inputs; // the command's; a folder's photos keep their place in it
    int input_count;

    Pool pool;
    Dictionary written; // paths; only where files are given
} MaskWriter;

// Writes the likeliest class of each pixel at the photo's own size, and returns the file's path.
// `probabilities` are [H, W, classes].
const char *mask_writer_add(MaskWriter *writer, Pool *pool, const Query *query, const float *probabilities);
