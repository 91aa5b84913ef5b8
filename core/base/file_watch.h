// Notices that a file which is read in place has changed under its reader. Every InputFile takes part, so no
// data type has to ask for it, and a read costs no system call more.
#pragma once

#include <sys/stat.h>

#include "core/base/error.h"

// Starts to watch the files that are open now. No other thread may be reading them.
void file_watch_begin(void);

// Refuses once one of them has changed, if it has been read since then. A file that was renamed, replaced or
// removed is still the same to its reader, and one that was only cut short is refused by the reads
// themselves.
bool file_watch_check(void);

// For file.c. `path` must last until the file is closed.
void file_watch_opened(int descriptor, const struct stat *status);
void file_watch_read(int descriptor, const char *path);
void file_watch_closed(int descriptor);
