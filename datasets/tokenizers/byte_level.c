#include "datasets/tokenizers/byte_level.h"

#include "datasets/tokenizers/characters.h"

// What is printable in Latin-1 stands for itself. The other bytes follow in order from U+0100.
static int byte_of(int32_t code) {
    enum { SOFT_HYPHEN = 0xad, LOW = 0x100, MIDDLE = LOW + 0x21, LAST = MIDDLE + 0x22 };
    if (code < LOW)
        return (code > ' ' && code < 0x7f) || (code > 0xa0 && code != SOFT_HYPHEN) ? code : -1;
    return code < MIDDLE ? code - LOW : code < LAST ? code - MIDDLE + 0x7f : code == LAST ? SOFT_HYPHEN : -1;
}

bool byte_level_read(const char *token, Buffer *bytes, bool *is_spelled) {
    Slice rest = slice_of(token);
    bytes->bytes = 0;
    if (!buffer_reserve(bytes, slice_bytes(rest)))
        return false;
    for (*is_spelled = true; *is_spelled && rest.begin < rest.end;) {
        const int byte = byte_of(take_first(&rest));
        ((uint8_t *)bytes->data)[bytes->bytes++] = (uint8_t)byte;
        *is_spelled = byte >= 0;
    }
    return true;
}
