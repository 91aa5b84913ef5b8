#pragma once

#include "core/base/error.h"

// Makes FOLDER/TOP from what a tar file, gzipped or not, holds under TOP; until all is there, nothing has
// that name. An archive with a path or a link that could leave the folder is refused. The caller holds the
// folder's lock.
bool unpack(const char *archive, const char *folder, const char *top);
