// Byte-level vocabularies spell each byte as a printable character: a space is Ġ.
#pragma once

#include "datasets/tokenizers/buffer.h"

// Replaces the content of `bytes` with those that the token spells, and says whether it `*is_spelled` so.
bool byte_level_read(const char *token, Buffer *bytes, bool *is_spelled);
