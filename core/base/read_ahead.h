// Reads a stream on another thread, a few blocks ahead of the one that works on it.
#pragma once

#include "core/base/error.h"

// Gives up to `room` bytes, and 0 at the end.
typedef bool StreamReader(void *stream, char *into, int64_t room, int64_t *bytes);

typedef struct ReadAhead ReadAhead;

// From now until the stop, nothing else may touch `stream`. NULL where there is no memory, which is no error:
// the caller goes on reading by itself.
ReadAhead *read_ahead_start(StreamReader *read, void *stream);

// As the StreamReader. A failure comes in its place, after the bytes before it.
bool read_ahead_take(ReadAhead *ahead, char *into, int64_t room, int64_t *bytes);

// `ahead` may be NULL.
void read_ahead_stop(ReadAhead *ahead);
