#include "datasets/field.h"

#include <string.h>

enum { BUFFER_BYTES = 64 << 10 };

bool field_read(const Field *field, Range records, void *into) {
    int64_t bytes = field_bytes(field), start = field->offset + records.begin * field->stride;
    int64_t count = records.end - records.begin, at_once = max64(1, BUFFER_BYTES / field->stride);
    if (bytes == field->stride)
        return input_read(&field->file, start, into, count * bytes);
    char buffer[BUFFER_BYTES], *to = into;
    for (int64_t first = 0; first < count; first += at_once, start += at_once * field->stride) {
        int64_t some = min64(at_once, count - first);
        if (!input_read(&field->file, start, some == 1 ? to + first * bytes : buffer,
                        (some - 1) * field->stride + bytes))
            return false;
        for (int64_t i = 0; some > 1 && i < some; i++)
            memcpy(to + (first + i) * bytes, buffer + i * field->stride, (size_t)bytes);
    }
    return true;
}

bool field_read_floats(const Field *field, Range records, float *into) {
    NumberType type = field->type;
    if (type.kind == NUMBER_FLOAT && type.bytes == sizeof(float) && !type.big_endian)
        return field_read(field, records, into);
    // Values that lie side by side are read as one run, and others a record at a time.
    int64_t count = records.end - records.begin, runs = field_bytes(field) == field->stride ? 1 : count;
    int64_t length = count / runs * field->values, at_once = BUFFER_BYTES / type.bytes;
    char buffer[BUFFER_BYTES];
    for (int64_t run = 0; run < runs; run++)
        for (int64_t first = 0; first < length; first += at_once) {
            int64_t some = min64(at_once, length - first);
            int64_t start = field->offset + (records.begin + run) * field->stride + first * type.bytes;
            if (!input_read(&field->file, start, buffer, some * type.bytes))
                return false;
            numbers_to_floats(type, buffer, into + run * length + first, some);
        }
    return true;
}
