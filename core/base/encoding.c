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

// Only a conversion through UTF-16 makes iconv refuse what lies past Unicode's last character.
static bool is_past_unicode(const char *text, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        if ((unsigned char)text[i] > 0xf4 ||
            ((unsigned char)text[i] == 0xf4 && i + 1 < bytes && (unsigned char)text[i + 1] > 0x8f))
            return true;
    return false;
}

// `utf8` has room for three bytes from each. `*fits` says whether the text is in that encoding.
static bool convert(const char *encoding, const char *text, size_t *bytes, char *utf8, bool *fits) {
    if (strcmp(encoding, "UTF-8") == 0 && is_past_unicode(text, *bytes))
        return true;
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return fail("cannot read text as %s: memory ran out, or iconv lacks that encoding", encoding);
    char *from = (char *)text, *to = utf8;
    size_t left = *bytes, room = 3 * left;
    *fits = iconv(converter, &from, &left, &to, &room) != (size_t)-1;
    iconv_close(converter);
    *bytes = *fits ? (size_t)(to - utf8) : *bytes;
    return true;
}

char *text_to_utf8(Pool *pool, const char *encoding, const char *text, size_t *bytes) {
    // Windows-1252 leaves five bytes undefined, which Latin-1 does not.
    static const char *const guesses[] = {"UTF-8", "CP1252", "ISO-8859-1"};
    const int tries = encoding ? 1 : is_ascii(text, *bytes) ? 0 : COUNT_OF(guesses);
    char *utf8 = pool_alloc(pool, (tries ? 3 : 1) * *bytes + 1, 1);
    bool fits = false;
    if (!utf8)
        return NULL;
    for (int i = 0; i < tries && !fits; i++)
        if (!convert(encoding ? encoding : guesses[i], text, bytes, utf8, &fits))
            return NULL;
    if (!fits)
        memcpy(utf8, text, *bytes);
    utf8[*bytes] = '\0';
    return utf8;
}

char *name_to_utf8(Pool *pool, const char *name) {
    return text_to_utf8(pool, NULL, name, &(size_t){strlen(name)});
}
