#include "core/base/encoding.h"

#include <iconv.h>
#include <string.h>
#include <utf8proc.h>

int count_characters(const char *utf8) {
    int count = 0;
    for (; *utf8; utf8++)
        count += !is_continuation(*utf8);
    return count;
}

size_t ascii_prefix(const char *text, size_t bytes) {
    size_t count = 0;
    for (uint64_t word = 0; count + sizeof word <= bytes; count += sizeof word) {
        memcpy(&word, text + count, sizeof word);
        if (word & 0x8080808080808080)
            break;
    }
    while (count < bytes && !(text[count] & 0x80))
        count++;
    return count;
}

static size_t character_bytes(const char *text, size_t bytes) {
    const utf8proc_ssize_t length =
        utf8proc_iterate((const uint8_t *)text, (utf8proc_ssize_t)bytes, &(int32_t){0});
    return length > 0 ? (size_t)length : 0;
}

size_t utf8_prefix(const char *text, size_t bytes) {
    size_t count = 0;
    for (size_t more = 1; more && count < bytes; count += more)
        more = text[count] & 0x80 ? character_bytes(text + count, bytes - count)
                                  : ascii_prefix(text + count, bytes - count);
    return count;
}

const char *encoding_of(const char *text, size_t bytes, const char *other) {
    if (bytes >= 4 && (memcmp(text, "\xff\xfe\0\0", 4) == 0 || memcmp(text, "\0\0\xfe\xff", 4) == 0))
        return "UTF-32";
    if (bytes >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0))
        return "UTF-16";
    if (bytes >= 2 && !text[0] != !text[1])
        return text[0] ? "UTF-16LE" : "UTF-16BE";
    const size_t first = ascii_prefix(text, bytes);
    return first == bytes ? NULL : character_bytes(text + first, bytes - first) ? UTF8 : other;
}

// iconv's UTF-8 takes in more than Unicode has, so what it writes is checked too.
char *text_to_utf8(Pool *pool, const char *encoding, const char *text, size_t *bytes) {
    size_t left = *bytes, room = encoding ? 4 * left : left;
    char *utf8 = pool_alloc(pool, room + 1, 1), *from = (char *)text, *to = utf8;
    if (!utf8 || !encoding)
        return utf8 ? memcpy(utf8, text, left) : NULL;
    iconv_t converter = iconv_open(UTF8, encoding);
    if ((intptr_t)converter == -1) {
        fail("cannot read text as %s: memory ran out, or iconv lacks that encoding", encoding);
        return NULL;
    }
    for (; iconv(converter, &from, &left, &to, &room) == (size_t)-1 && room; from++, left--, room--)
        *to++ = '?';
    iconv_close(converter);
    *bytes = (size_t)(to - utf8);
    for (size_t at = 0; (at += utf8_prefix(utf8 + at, *bytes - at)) < *bytes;)
        utf8[at] = '?';
    return utf8;
}

char *name_to_utf8(Pool *pool, const char *name) {
    size_t bytes = strlen(name);
    return text_to_utf8(
        pool, utf8_prefix(name, bytes) == bytes ? NULL : encoding_of(name, bytes, USUAL_OTHER_ENCODING), name,
        &bytes);
}
