// Verified downloads over HTTP, which go on from where they were cut.
#pragma once

#include "core/base/pool.h"

typedef struct {
    const char *name;
    int64_t bytes;
    const char *digest; // a SHA-256, or with 40 digits the SHA-1 by which Git names the file
} Download;

// Gets FOLDER/NAME from the first mirror that serves exactly the right bytes; until then nothing has that
// name. `mirrors` are folder addresses, separated by spaces or commas. The caller holds the folder's lock.
bool download(const Download *file, const char *mirrors, const char *folder);

// The same from one address. `token` may be NULL, and does not follow a redirect to another host.
bool download_address(const Download *file, const char *address, const char *token, const char *path);

// TRAINER_MIRROR, where it is set.
const char *download_mirrors(const char *usual);
