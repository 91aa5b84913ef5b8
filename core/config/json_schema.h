// JSON Schema (draft 7) for option tables, so that editors can complete and check a config.
//
// Each function returns a new reference, or NULL when memory ran out, and takes over the references that it
// is given. A schema may refer to the definitions `layers` and `variable`, which the caller supplies.
#pragma once

#include "core/base/json.h"
#include "core/config/option.h"

typedef struct {
    bool variables; // any value may be $NAME
    bool partial;   // no key is required, because an include or an override may bring it
} SchemaStyle;

// Adds a schema for each key of the table that `properties` still lacks. `options` may be NULL.
json_t *schema_with_keys(json_t *properties, const Option *options, SchemaStyle style);

// A map with the keys of both tables and no others, or the short form for the first key. `more` may be NULL.
json_t *schema_of_section(const Option *options, const Option *more, SchemaStyle style);

// The schema `then`, for maps whose `key` is `word`.
json_t *schema_where(const char *key, const char *word, json_t *then);

json_t *schema_reference(const char *definition);
