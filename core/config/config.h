// A config file with its includes, and the overrides that arguments lay over it.
#pragma once

#include "core/config/node.h"

// The root is a map. `name` defaults to the file's stem. An include may also name a config in the
// `shipped` folder, which may be NULL.
Node *config_load(Pool *pool, const char *path, const char *shipped);

// Sets `*path` to SHIPPED/NAME.yaml, if there is such a file. A name that starts at /, . or .. is only a
// path.
bool config_find_shipped(Pool *pool, const char *shipped, const char *name, const char **path);

// Whether an argument has the form KEY=VALUE, with a dotted key.
bool config_is_override(const char *argument);

// Lets `optimizer.lr=1` keep the `sgd` of `optimizer: sgd`: it names the key that a short form stands
// for, or returns NULL where the section at this dotted path has none.
typedef const char *ShortFormKey(const char *path);

bool config_override(Node *root, const char *argument, ShortFormKey *short_form_key);
