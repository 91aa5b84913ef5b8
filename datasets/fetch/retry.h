// Whether to ask a server again, and when.
#pragma once

#include "datasets/fetch/request.h"

typedef struct {
    const char *name; // of the file, for notes
    int failures;     // in a row
    bool was_reached;
} Retry;

// For a request that failed and has set the error. It waits and returns true if another is worth making.
bool retry_wait(Retry *retry, const Reply *reply);
