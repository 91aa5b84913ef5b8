#include "datasets/photos/exif.h"

#include <string.h>

#include "datasets/photos/photo_file.h"

enum { HEADER_BYTES = 8, ENTRY_BYTES = 12, TAG_ORIENTATION = 0x112, TYPE_SHORT = 3, TYPE_LONG = 4 };

int exif_orientation(const uint8_t *block, int64_t bytes) {
    if (bytes >= 6 && !memcmp(block, "Exif\0", 5)) {
        block += 6;
        bytes -= 6;
    }
    if (bytes < HEADER_BYTES || (memcmp(block, "II*\0", 4) != 0 && memcmp(block, "MM\0*", 4) != 0))
        return EXIF_UPRIGHT;
    int64_t (*number)(const uint8_t *, int) = block[0] == 'M' ? big_endian : little_endian;
    int64_t directory = number(block + 4, 4);
    if (directory + 2 > bytes)
        return EXIF_UPRIGHT;
    int64_t entries = min64(number(block + directory, 2), (bytes - directory - 2) / ENTRY_BYTES);
    for (int64_t i = 0; i < entries; i++) {
        const uint8_t *entry = block + directory + 2 + i * ENTRY_BYTES; // tag, type, count, value
        int64_t type = number(entry + 2, 2);
        if (number(entry, 2) != TAG_ORIENTATION || (type != TYPE_SHORT && type != TYPE_LONG))
            continue;
        int64_t value = number(entry + 8, type == TYPE_SHORT ? 2 : 4);
        return number(entry + 4, 4) == 1 && value >= 1 && value <= 8 ? (int)value : EXIF_UPRIGHT;
    }
    return EXIF_UPRIGHT;
}
