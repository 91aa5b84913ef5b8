// Preprocessing as the JSON text that a checkpoint's metadata holds.
#pragma once

#include <jansson.h>

#include "core/train/dataset.h"

extern const char *const column_roles[COLUMN_ROLE_COUNT];

char *preprocessing_write(Pool *pool, const Preprocessing *preprocessing);
bool preprocessing_read(Pool *pool, const char *text, Preprocessing *preprocessing);

json_t *columns_to_json(const Columns *table);
bool columns_from_json(Pool *pool, const json_t *from, Columns *to);

// For the ranks that do not open the weights. An inheritance may have any part missing.
char *inheritance_write(Pool *pool, const Inheritance *inheritance);
bool inheritance_read(Pool *pool, const char *text, Inheritance *inheritance);
