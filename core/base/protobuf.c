#include "core/base/protobuf.h"

#include <string.h>

enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_SIZED = 2, WIRE_FIXED32 = 5 };

static void append(Message *message, const void *bytes, int64_t size) {
    if (!message->broken && message->size + size > message->capacity) {
        message->capacity = 2 * (message->size + size) + 32;
        uint8_t *grown = POOL_NEW(message->pool, uint8_t, message->capacity);
        message->broken = !grown;
        if (grown && message->size)
            memcpy(grown, message->bytes, (size_t)message->size);
        message->bytes = grown;
    }
    if (!message->broken && size) {
        memcpy(message->bytes + message->size, bytes, (size_t)size);
        message->size += size;
    }
}

static void append_varint(Message *message, uint64_t value) {
    uint8_t bytes[10];
    int count = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[count++] = (uint8_t)(value | 0x80);
    bytes[count++] = (uint8_t)value;
    append(message, bytes, count);
}

static void append_key(Message *message, int field, int wire_type) {
    append_varint(message, (uint64_t)(field << 3 | wire_type));
}

void message_integer(Message *message, int field, int64_t value) {
    append_key(message, field, WIRE_VARINT);
    append_varint(message, (uint64_t)value);
}

void message_float(Message *message, int field, float value) {
    append_key(message, field, WIRE_FIXED32);
    append(message, &value, sizeof value);
}

void message_double(Message *message, int field, double value) {
    append_key(message, field, WIRE_FIXED64);
    append(message, &value, sizeof value);
}

void message_announce(Message *message, int field, int64_t size) {
    append_key(message, field, WIRE_SIZED);
    append_varint(message, (uint64_t)size);
}

void message_bytes(Message *message, int field, const void *bytes, int64_t size) {
    message_announce(message, field, size);
    append(message, bytes, size);
}

void message_text(Message *message, int field, const char *text) {
    message_bytes(message, field, text, (int64_t)strlen(text));
}

void message_nest(Message *message, int field, const Message *inner) {
    message->broken |= inner->broken;
    message_bytes(message, field, inner->bytes, inner->size);
}
