#include "core/base/encoding.h"

#include <iconv.h>
#include <string.h>

const char *encoding_if_wide(const char *text, size_t bytes) {
    if (bytes >= 4 && (memcmp(text, "\xff\xfe\0\0", 4) == 0 || memcmp(text, "\0\0\xfe\xff", 4) == 0))
        return "UTF-32";
    if (bytes >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0))
        return "UTF-16";
    return bytes < 2 || !text[0] == !text[1] ? NULL : text[0] ? "UTF-16LE" : "UTF-16BE";
}

static bool is_ascii(const char *text, size_t bytes) {
    unsigned char bits = 0;
    for (size_t i = 0; i < bytes; i++)
        bits |= (unsigned char)text[i];
    return bits < 0x80;
}

// `utf8` has room for three bytes from each.
static bool convert(const char *encoding, const char *text, size_t *bytes, char *utf8) {
    // Only a conversion through UTF-16 makes iconv refuse what lies past Unicode's last character.
    for (size_t i = 0; strcmp(encoding, "UTF-8") == 0 && i < *bytes; i++)
        if ((unsigned char)text[i] > 0xf4 ||
            ((unsigned char)text[i] == 0xf4 && i + 1 < *bytes && (unsigned char)text[i + 1] > 0x8f))
            return false;
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return false;
    char *from = (char *)text, *to = utf8;
    size_t left = *bytes, room = 3 * left;
    bool ok = iconv(converter, &from, &left, &to, &room) != (size_t)-1;
    iconv_close(converter);
    *to = '\0';
    *bytes = ok ? (size_t)(to - utf8) : *bytes;
    return ok;
}

char *text_to_utf8(Pool *pool, const char *encoding, const char *text, size_t *bytes) {
    bool plain = !encoding && is_ascii(text, *bytes);
    char *utf8 = pool_alloc(pool, (plain ? 1 : 3) * *bytes + 1, 1);
    // Windows-1252 leaves five bytes undefined, which Latin-1 does not.
    if (utf8 && (plain || !(convert(encoding ? encoding : "UTF-8", text, bytes, utf8) ||
                            (!encoding && (convert("CP1252", text, bytes, utf8) ||
                                           convert("ISO-8859-1", text, bytes, utf8)))))) {
        memcpy(utf8, text, *bytes);
        utf8[*bytes] = '\0';
    }
    return utf8;
}

char *name_to_utf8(Pool *pool, const char *name) {
    return text_to_utf8(pool, NULL, name, &(size_t){strlen(name)});
}
