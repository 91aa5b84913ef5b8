// A config's values as JSON.
#pragma once

#include "core/base/json.h"
#include "core/config/node.h"

// Numbers, true and false get their types, unless they are quoted. NULL where memory ran out.
json_t *node_to_json(const Node *node);
