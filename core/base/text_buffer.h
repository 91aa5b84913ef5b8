// A stream that collects text in a pool. open_memstream would drop text, unseen, when memory runs out.
#pragma once

#include <stdio.h>

#include "core/base/pool.h"

typedef struct {
    FILE *stream;
    Pool *pool;
    char *text;
    size_t bytes, capacity;
    bool broken;
} TextBuffer;

// The buffer must stay where it is until it is closed.
bool text_buffer_open(TextBuffer *buffer, Pool *pool);

// All that was written to the stream, or NULL with the error set.
const char *text_buffer_close(TextBuffer *buffer);
