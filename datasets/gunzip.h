#pragma once

#include "core/base/file.h"

// Replaces an open file that is gzipped, whatever its name, with its unpacked copy from the cache.
// Any other file is left as it is.
bool gunzip_if_packed(InputFile *file);
