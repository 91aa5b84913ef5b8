// YAML text to nodes and back, through libyaml.
#pragma once

#include "core/config/node.h"

enum { CONFIG_MAX_BYTES = 1 << 20, CONFIG_MAX_DEPTH = 64, CONFIG_MAX_NODES = 100000 };

// Reads one document in UTF-8, UTF-16 or Windows-1252. Aliases become copies and `<<` is merged.
// Repeated keys, cycles and input past the limits are refused. `document` is copied.
Node *yaml_read(Document document, const char *text, size_t bytes);

// Whether this text means null, unless it is quoted.
bool yaml_looks_null(const char *text);

// The text belongs to the node's pool. What could not be read back within the limits is refused.
char *yaml_write(const Node *root);
