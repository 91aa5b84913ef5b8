#pragma once

#include "core/base/error.h"

typedef struct {
    const char *name;
    int64_t bytes;
    const char *sha256;
} Download;

// Gets FOLDER/NAME from the first mirror that serves exactly the right bytes; until then nothing has that
// name. `mirrors` are folder addresses, separated by spaces or commas. The caller holds the folder's lock.
bool download(const Download *file, const char *mirrors, const char *folder);
