// Reading one part of a tokenizer.json, such as its normalizer. What we do not know is refused by name,
// because ids that are nearly right would go unnoticed.
#pragma once

#include "core/base/json.h"

enum { MOST_IDS = 1 << 20 }; // four times the largest vocabularies in use

// For a token that is looked for at each length up to the longest, which takes the square of that length.
bool part_check_token_length(const char *token, size_t bytes);

#define refuse_part(format, ...) refuse(format " is not supported", __VA_ARGS__)

static inline bool is_absent(const json_t *value) {
    return !value || json_is_null(value);
}

// The text under `key`, or else `usual`.
const char *part_text(const json_t *part, const char *key, const char *usual);
bool part_flag(const json_t *part, const char *key, bool usual);

static inline const char *part_type(const json_t *part) {
    return part_text(part, "type", "without a type");
}

bool part_is(const json_t *part, const char *type);

// Refuses any key but `type` and those in `known`, which has a space on both sides of each. A key that is
// null, false, 0 or empty asks for nothing, and passes.
bool part_check_keys(const json_t *part, const char *known);

// Calls `read` for the part or, where it is a Sequence, for each of those under `key`.
bool part_for_each(const json_t *part, const char *key, bool (*read)(void *context, const json_t *part),
                   void *context);

bool part_read_id(const json_t *value, int32_t *id);
