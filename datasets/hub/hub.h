// Files of a model on the Hugging Face hub, kept in the cache that the hub's own client uses:
//
//     models--OWNER--MODEL/refs/REVISION            the commit that a branch or tag stood at
//     models--OWNER--MODEL/blobs/DIGEST             a file's content
//     models--OWNER--MODEL/snapshots/COMMIT/FILE    a link to that
//     models--OWNER--MODEL/.no_exist/COMMIT/FILE    says that the commit has no such file
//     .locks/models--OWNER--MODEL/DIGEST.lock
#pragma once

#include "core/base/pool.h"

typedef struct {
    Pool *pool;
    const char *name, *revision; // OWNER/MODEL, and a branch, tag or commit
    const char *folder, *locks;
    const char *commit; // NULL until the cache or the hub says
    bool lacked_file;   // the hub answered the last question with "no such file"
} HubModel;

// `name` is OWNER/MODEL or OWNER/MODEL@REVISION. It only reads the cache.
bool hub_open(Pool *pool, const char *name, HubModel *model);

// Sets `*path` to the cached file, or to NULL.
bool hub_find(const HubModel *model, const char *file, const char **path);

// The same, downloading a file that is not cached. Unless it is `required`, one that the model lacks is NULL.
bool hub_get(HubModel *model, const char *file, bool required, const char **path);
