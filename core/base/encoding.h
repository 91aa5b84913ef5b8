// Users' text comes as UTF-8, UTF-16 or Windows-1252. Inside the program it is UTF-8.
#pragma once

#include "core/base/pool.h"

// The iconv name of the encoding that these first bytes show, or NULL where a character can be one byte.
const char *encoding_if_wide(const char *text, size_t bytes);

// A copy in UTF-8, followed by a NUL. `encoding` may be NULL, for UTF-8 or else Windows-1252.
// What the encoding does not explain is left as it is.
char *text_to_utf8(Pool *pool, const char *encoding, const char *text, size_t *bytes);

// The same for a name, which is never wide. It always gives valid UTF-8.
char *name_to_utf8(Pool *pool, const char *name);
