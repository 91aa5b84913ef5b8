// The samples of one source that cannot be used.
#pragma once

#include "core/base/pool.h"

enum { MOST_NAMED_PROBLEMS = 1000 };

typedef struct {
    Pool *pool;
    bool skips;         // otherwise the first one is an error
    const char *advice; // for that error; may be NULL
    int64_t count;
    const char **messages; // of the first few
    int message_count;
} Problems;

// Records the current error as the problem of one sample. False where the work has to stop.
bool problems_add(Problems *problems);

// Adds those that were found earlier.
bool problems_add_all(Problems *problems, const Problems *found);

// Names and counts them in notes.
void problems_note(const Problems *problems, const char *path, int64_t usable);

// Notes about a file that are kept with its prepared copy, so that every run gives them.
typedef struct {
    Pool *pool;
    const char **texts;
    int count;
} Notes;

// Without `notes`, it is given at once.
PRINTF_LIKE(2) bool notes_add(Notes *notes, const char *format, ...);
