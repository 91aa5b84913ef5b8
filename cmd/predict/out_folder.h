// The folder of --out, which gets a PNG file for each photo.
#pragma once

#include "core/base/dictionary.h"
#include "core/config/node.h"
#include "datasets/common/queries.h"

// Set the first three fields of a zeroed one. Its pool needs freeing.
typedef struct {
    const char *path; // NULL without --out
    const char *noun; // for each of its files
    const Node *data; // the config's section

    Pool pool;
    Dictionary written; // paths
    uint64_t *owners;   // for each, a hash of its photo's real path
} OutFolder;

// The path of a photo's file, in a folder that exists, where writing it loses nothing.
const char *out_folder_claim(OutFolder *out, Pool *pool, const Query *query);
