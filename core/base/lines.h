// Lines from a pipe or terminal, each as soon as it is whole.
#pragma once

#include "core/base/error.h"

typedef enum {
    LINE_READ,
    LINE_BAD, // with the error set; the next can still be read
    LINE_END,
    LINE_FAILED,
} LineStatus;

// Set the first two fields of a zeroed one, or the second to the fourth. It always needs lines_free.
typedef struct {
    int descriptor;
    const char *name;
    bool (*read)(void *source, char *into, int64_t room, int64_t *bytes); // in place of the descriptor
    void *source;
    char *line; // without its end or a byte-order mark; it lasts until the next

    char *buffer;
    int64_t begin, searched, end, capacity;
    bool ended, after_return;
} Lines;

LineStatus lines_next(Lines *lines);

// Whether lines_next would return without waiting for a writer. It may overwrite `line`.
bool lines_are_waiting(Lines *lines);

void lines_free(Lines *lines);
