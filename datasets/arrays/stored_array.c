#include "datasets/arrays/stored_array.h"

#include <string.h>

enum { BUFFER_BYTES = 64 << 10 };

bool array_read(const StoredArray *array, Range records, void *into) {
    int64_t bytes = array_record_bytes(array), start = array->offset + records.begin * array->stride;
    int64_t count = records.end - records.begin, at_once = max64(1, BUFFER_BYTES / array->stride);
    if (bytes == array->stride)
        return input_read(&array->file, start, into, count * bytes);
    char buffer[BUFFER_BYTES], *to = into;
    for (int64_t first = 0; first < count; first += at_once, start += at_once * array->stride) {
        int64_t some = min64(at_once, count - first);
        if (!input_read(&array->file, start, some == 1 ? to + first * bytes : buffer,
                        (some - 1) * array->stride + bytes))
            return false;
        for (int64_t i = 0; some > 1 && i < some; i++)
            memcpy(to + (first + i) * bytes, buffer + i * array->stride, (size_t)bytes);
    }
    return true;
}

bool array_read_floats(const StoredArray *array, Range records, float *into) {
    NumberType type = array->type;
    if (type.kind == NUMBER_FLOAT && type.bytes == sizeof(float) && !type.big_endian)
        return array_read(array, records, into);
    // Values that lie side by side are read as one run, and others a record at a time.
    int64_t count = records.end - records.begin,
            runs = array_record_bytes(array) == array->stride ? 1 : count;
    int64_t length = count / runs * array->values, at_once = BUFFER_BYTES / type.bytes;
    char buffer[BUFFER_BYTES];
    for (int64_t run = 0; run < runs; run++)
        for (int64_t first = 0; first < length; first += at_once) {
            int64_t some = min64(at_once, length - first);
            int64_t start = array->offset + (records.begin + run) * array->stride + first * type.bytes;
            if (!input_read(&array->file, start, buffer, some * type.bytes))
                return false;
            numbers_to_floats(type, buffer, into + run * length + first, some);
        }
    return true;
}
