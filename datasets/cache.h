// $TRAINER_DATA: downloads, and prepared copies of files that cannot be read in place.
#pragma once

#include "core/base/file.h"

// TRAINER_DATA, else $XDG_CACHE_HOME/trainer, else ~/.cache/trainer; with `name` added.
const char *data_folder(Pool *pool, const char *name);

typedef bool Preparer(const InputFile *original, AtomicFile *prepared, const void *context);

// Replaces the open `file` with its prepared copy, which is made if the original has changed or is new.
// The file keeps the original's path, for messages. `kind` names the preparation and its version.
bool cache_prepare(InputFile *file, const char *kind, Preparer *prepare, const void *context);

// The same for a file that is gzipped, whatever its name. Any other file is left as it is.
bool cache_gunzip(InputFile *file);
