// Jansson's trees. Its calls take NULL and fail, so one check at the end covers every allocation. But its
// parser and its writer overlook some that fail, and then drop text or overrun it, so they are used only
// through here.
#pragma once

#include <jansson.h>

#include "core/base/pool.h"

// An object's value under a key. One that is absent or of another type is NaN, 0, "" or false.
double json_real_at(const json_t *object, const char *key);
int64_t json_integer_at(const json_t *object, const char *key);
const char *json_text_at(const json_t *object, const char *key);
bool json_flag_at(const json_t *object, const char *key);

// The array with `item` at its end, or NULL. It takes over both.
json_t *json_with_item(json_t *array, json_t *item);

// The same for an object.
json_t *json_with_key(json_t *object, const char *key, json_t *value);

json_t *json_from_names(const char *const *names, int count);

// A path need not be UTF-8, but JSON must, so its other bytes become question marks.
json_t *json_from_path(const char *text);

// One as a number and several as a list, with the digits that a float has. One that is not finite is null.
json_t *json_from_floats(const float *values, int count);

// Copies an array of strings to the pool. Anything else in it is refused.
const char **json_to_names(Pool *pool, const json_t *array, int *count);

// Refuses what is not JSON, in Jansson's words. `flags` are those of json_loadb.
json_t *json_parse(const char *text, size_t bytes, size_t flags);

// The same for a file of up to `limit` bytes. Errors name it.
json_t *json_read_file(const char *path, int64_t limit, size_t flags);

// The value that `*text` starts with. `*text` moves past it, or to the mistake.
json_t *json_parse_next(const char **text, const char *end);

// Text for the caller to free(). `flags` are those of json_dumps.
char *json_print(const json_t *root, size_t flags);

// Compact text in the pool, with the 9 digits that keep a float. It takes over `root`.
char *json_to_text(Pool *pool, json_t *root);
