// A config file with its includes, and the overrides that arguments lay over it.
#pragma once

#include "core/base/text.h"
#include "core/config/node.h"

// The root is a map. `name` defaults to the file's stem. An include may also name a config in the
// `shipped` folder, which may be NULL.
Node *config_load(Pool *pool, const char *path, const char *shipped);

// Sets `*path` to SHIPPED/NAME.yaml, if there is such a file. A name that starts at /, . or .. is only a
// path.
bool config_find_shipped(Pool *pool, const char *shipped, const char *name, const char **path);

// The paths of a folder's .yaml files, in the order that strcmp or strverscmp gives.
bool config_list(Pool *pool, const char *folder, int (*order)(const char *, const char *), Names *paths);

// Whether an argument has the form KEY=VALUE, with a dotted key.
bool config_is_override(const char *argument);

// Whether KEY=VALUE, or a KEY alone, touches one of these keys or sections, which are separated by spaces.
bool override_sets_any(const char *override, const char *keys);

// Lets `optimizer.lr=1` keep the `sgd` of `optimizer: sgd`: it names the key that a short form stands
// for, or returns NULL where the section at this dotted path has none.
typedef const char *ShortFormKey(const char *path);

bool config_override(Node *root, const char *argument, ShortFormKey *short_form_key);
