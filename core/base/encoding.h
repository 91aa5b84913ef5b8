// Inside the program, text is UTF-8.
#pragma once

#include "core/base/pool.h"

#define UTF8 "UTF-8"
#define UTF8_MARK "\xef\xbb\xbf" // the byte-order mark
#define USUAL_OTHER_ENCODING "Windows-1252"

enum { LONGEST_CHARACTER = 4 }; // in bytes

// The one rule for text whose encoding is not given: UTF-16 or UTF-32 where it starts like those, UTF-8 where
// its first character outside ASCII is that, and otherwise `other`. NULL while it is all ASCII.
const char *encoding_of(const char *text, size_t bytes, const char *other);

static inline bool is_continuation(char byte) {
    return (byte & 0xc0) == 0x80;
}

int count_characters(const char *utf8);

// How many of the first bytes are ASCII, or whole characters of UTF-8.
size_t ascii_prefix(const char *text, size_t bytes);
size_t utf8_prefix(const char *text, size_t bytes);

// A copy in UTF-8, followed by a NUL. `encoding` may be NULL for ASCII. A byte that it does not explain
// becomes a question mark.
char *text_to_utf8(Pool *pool, const char *encoding, const char *text, size_t *bytes);

// The same for a file's name or an argument, by that rule.
char *name_to_utf8(Pool *pool, const char *name);
