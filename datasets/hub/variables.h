// What the environment says of the hub, read as the hub's own client reads it.
#pragma once

#include "core/base/pool.h"

// With one slash at its end.
const char *hub_address(Pool *pool);

const char *hub_cache_folder(Pool *pool);

// The variable that forbids downloads, or NULL.
const char *hub_offline_by(void);

typedef struct {
    const char *text;   // NULL where there is none
    const char *origin; // a variable or a file
} HubToken;

bool hub_token(Pool *pool, HubToken *token);
