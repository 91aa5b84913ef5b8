// Protocol Buffers' wire format. A library would want a whole message in memory, and ours can be 2 GB.
#pragma once

#include "core/base/pool.h"

// The fields of one message, in memory from `pool`. A failed allocation marks the message, and every message
// that takes it in, so that only the outermost needs a check.
typedef struct {
    Pool *pool;
    uint8_t *bytes;
    int64_t size, capacity;
    bool broken;
} Message;

void message_integer(Message *message, int field, int64_t value);
void message_float(Message *message, int field, float value);
void message_double(Message *message, int field, double value);
void message_bytes(Message *message, int field, const void *bytes, int64_t size);
void message_text(Message *message, int field, const char *text);
void message_nest(Message *message, int field, const Message *inner);

// The start of a field whose `size` bytes the caller writes after the message.
void message_announce(Message *message, int field, int64_t size);
