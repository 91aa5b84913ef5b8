// Predicted masks, as PNG files.
#pragma once

#include "core/base/dictionary.h"
#include "core/config/node.h"
#include "datasets/common/queries.h"

// Set the first three fields of a zeroed one. Its pool needs freeing.
typedef struct {
    const char *folder;
    const Field *mask; // the target
    const Node *data;  // the config's section

    Pool pool;
    Dictionary written; // paths
    uint64_t *owners;   // for each, a hash of its photo's real path
} MaskWriter;

// Writes the likeliest class of each pixel at the photo's own size, and returns the file's path.
// `probabilities` are [H, W, classes].
const char *mask_writer_add(MaskWriter *writer, Pool *pool, const Query *query, const float *probabilities);
