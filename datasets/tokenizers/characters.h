// Stepping through UTF-8 that is known to be valid.
#pragma once

#include <string.h>
#include <utf8proc.h>

#include "core/base/encoding.h"

typedef struct {
    const char *begin, *end;
} Slice;

static inline Slice slice_of(const char *text) {
    return (Slice){text, text + strlen(text)};
}

static inline size_t slice_bytes(Slice slice) {
    return (size_t)(slice.end - slice.begin);
}

// Takes the first character off `text`.
static inline int32_t take_first(Slice *text) {
    int32_t code = (unsigned char)*text->begin;
    text->begin +=
        code < 0x80 ? 1 : utf8proc_iterate((const uint8_t *)text->begin, text->end - text->begin, &code);
    return code;
}

static inline int32_t take_last(Slice *text) {
    Slice last = {text->end - 1, text->end};
    while (is_continuation(*last.begin))
        last.begin--;
    text->end = last.begin;
    return take_first(&last);
}

static inline bool in_categories(int32_t code, utf8proc_category_t first, utf8proc_category_t last) {
    const utf8proc_category_t category = utf8proc_category(code);
    return category >= first && category <= last;
}

// Unicode's White_Space.
static inline bool is_white_space(int32_t code) {
    return code < 0x80 ? code == ' ' || (code >= '\t' && code <= '\r')
                       : code == 0x85 || in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}
