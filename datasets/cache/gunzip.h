#pragma once

#include <zlib.h>

#include "core/base/file.h"

// Replaces an open file that is gzipped, whatever its name, with its unpacked copy from the cache.
// Any other file is left as it is.
bool gunzip_if_packed(InputFile *file);

// gzread, with errors that name the file. It gives 0 bytes at the end.
bool gzip_read(gzFile file, const char *path, char *into, int64_t room, int64_t *bytes);
