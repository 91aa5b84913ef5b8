// Lists in Jansson's trees. Its calls take NULL and fail, so one check at the end covers every allocation.
#pragma once

#include <jansson.h>

#include "core/base/pool.h"

// The array with `item` at its end, or NULL. It takes over both.
json_t *json_with_item(json_t *array, json_t *item);

// The same for an object.
json_t *json_with_key(json_t *object, const char *key, json_t *value);

json_t *json_from_names(const char *const *names, int count);

// Copies an array of strings to the pool. Anything else in it is refused.
const char **json_to_names(Pool *pool, const json_t *array, int *count);

// Compact text in the pool, with the 9 digits that keep a float. It takes over `root`.
char *json_to_text(Pool *pool, json_t *root);
