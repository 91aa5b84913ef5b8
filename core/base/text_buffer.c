#include "core/base/text_buffer.h"

#include <string.h>

static ssize_t append(void *cookie, const char *data, size_t bytes) {
    TextBuffer *buffer = cookie;
    if (!buffer->broken && buffer->bytes + bytes >= buffer->capacity) {
        buffer->capacity = 2 * (buffer->bytes + bytes) + 1;
        char *larger = POOL_NEW(buffer->pool, char, buffer->capacity);
        buffer->text = larger ? memcpy(larger, buffer->text, buffer->bytes) : NULL;
        buffer->broken = !larger;
    }
    if (buffer->broken)
        return 0;
    memcpy(buffer->text + buffer->bytes, data, bytes);
    buffer->bytes += bytes;
    return (ssize_t)bytes;
}

bool text_buffer_open(TextBuffer *buffer, Pool *pool) {
    *buffer = (TextBuffer){fopencookie(buffer, "w", (cookie_io_functions_t){.write = append}), pool, ""};
    return buffer->stream || fail("out of memory");
}

const char *text_buffer_close(TextBuffer *buffer) {
    if (fclose(buffer->stream) == 0 && !buffer->broken)
        return buffer->text;
    fail("out of memory");
    return NULL;
}
