#include "datasets/tokenizers/normalizer.h"

#include <stdlib.h>

typedef bool Step(Slice text, Buffer *out);

static uint8_t *put(uint8_t *to, int32_t code) {
    if (code >= 0x80)
        return to + utf8proc_encode_char(code, to);
    *to = (uint8_t)code;
    return to + 1;
}

// No `change` makes a character more than twice as long.
static inline bool change_each(Slice text, Buffer *out, uint8_t *(*change)(uint8_t *to, int32_t code)) {
    if (!buffer_reserve(out, 2 * slice_bytes(text)))
        return false;
    uint8_t *to = out->data;
    while (text.begin < text.end)
        to = change(to, take_first(&text));
    out->bytes = (size_t)(to - (uint8_t *)out->data);
    return true;
}

static bool is_unprintable(int32_t code) {
    if (code < 0x7f)
        return code < ' ' && code != '\t' && code != '\n' && code != '\r';
    return code == 0xfffd || in_categories(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO);
}

static uint8_t *put_clean(uint8_t *to, int32_t code) {
    return is_unprintable(code) ? to : put(to, is_white_space(code) ? ' ' : code);
}

// The ranges that the `tokenizers` library takes for Chinese, which leave out the start of Extension E.
static bool is_ideograph(int32_t code) {
    static const int32_t ranges[][2] = {{0x3400, 0x4dbf},   {0x4e00, 0x9fff},   {0xf900, 0xfaff},
                                        {0x20000, 0x2a6df}, {0x2a700, 0x2b81f}, {0x2b920, 0x2ceaf},
                                        {0x2f800, 0x2fa1f}};
    for (int i = 0; i < COUNT_OF(ranges) && code >= ranges[i][0]; i++)
        if (code <= ranges[i][1])
            return true;
    return false;
}

static uint8_t *put_spaced(uint8_t *to, int32_t code) {
    return is_ideograph(code) ? put(put(put(to, ' '), code), ' ') : put(to, code);
}

static uint8_t *put_unless_accent(uint8_t *to, int32_t code) {
    return code >= 0x80 && utf8proc_category(code) == UTF8PROC_CATEGORY_MN ? to : put(to, code);
}

static uint8_t *put_lower(uint8_t *to, int32_t code) {
    enum { DOTTED_CAPITAL_I = 0x130, DOT_ABOVE = 0x307 }; // the one capital that becomes two characters
    if (code < 0x80)
        return put(to, code >= 'A' && code <= 'Z' ? code - 'A' + 'a' : code);
    return code == DOTTED_CAPITAL_I ? put(put(to, 'i'), DOT_ABOVE) : put(to, utf8proc_tolower(code));
}

static bool clean(Slice text, Buffer *out) {
    return change_each(text, out, put_clean);
}

static bool space_ideographs(Slice text, Buffer *out) {
    return change_each(text, out, put_spaced);
}

static bool drop_accents(Slice text, Buffer *out) {
    return change_each(text, out, put_unless_accent);
}

static bool lower_case(Slice text, Buffer *out) {
    return change_each(text, out, put_lower);
}

static bool add_in_form(Slice text, utf8proc_option_t form, Buffer *out) {
    uint8_t *mapped = NULL;
    const utf8proc_ssize_t bytes =
        utf8proc_map((const uint8_t *)text.begin, text.end - text.begin, &mapped, form | UTF8PROC_STABLE);
    const bool ok = bytes < 0 ? fail("out of memory") : buffer_add(out, mapped, (size_t)bytes);
    free(mapped);
    return ok;
}

// ASCII is in every form already, but its last letter may combine with what follows.
static bool to_form(Slice text, utf8proc_option_t form, Buffer *out) {
    for (const char *at = text.begin; at < text.end; text.begin = at) {
        while (at < text.end && !(*at & 0x80))
            at++;
        const char *start = at - (at > text.begin && at < text.end);
        while (at < text.end && (*at & 0x80))
            at++;
        if (!buffer_add(out, text.begin, (size_t)(start - text.begin)) ||
            (start < at && !add_in_form((Slice){start, at}, form, out)))
            return false;
    }
    return true;
}

static bool compose(Slice text, Buffer *out) {
    return to_form(text, UTF8PROC_COMPOSE, out);
}

static bool decompose(Slice text, Buffer *out) {
    return to_form(text, UTF8PROC_DECOMPOSE, out);
}

static bool add_step(Normalizer *normalizer, Step *step) {
    if (normalizer->count == MOST_NORMALIZER_STEPS)
        return refuse_part("a normalizer of over %d steps", MOST_NORMALIZER_STEPS);
    normalizer->steps[normalizer->count++] = step;
    return true;
}

static bool read_bert(Normalizer *normalizer, const json_t *part) {
    const bool lowers = part_flag(part, "lowercase", true);
    return part_check_keys(part, " clean_text handle_chinese_chars strip_accents lowercase ") &&
           (!part_flag(part, "clean_text", true) || add_step(normalizer, clean)) &&
           (!part_flag(part, "handle_chinese_chars", true) || add_step(normalizer, space_ideographs)) &&
           (!part_flag(part, "strip_accents", lowers) ||
            (add_step(normalizer, decompose) && add_step(normalizer, drop_accents))) &&
           (!lowers || add_step(normalizer, lower_case));
}

static bool read_one(void *normalizer, const json_t *part) {
    if (part_is(part, "BertNormalizer"))
        return read_bert(normalizer, part);
    Step *step = part_is(part, "NFC")         ? compose
                 : part_is(part, "NFD")       ? decompose
                 : part_is(part, "Lowercase") ? lower_case
                                              : NULL;
    return step ? part_check_keys(part, "") && add_step(normalizer, step)
                : refuse_part("the normalizer %.100s", part_type(part));
}

bool normalizer_read(Pool *pool, const json_t *part, Normalizer *normalizer) {
    *normalizer = (Normalizer){.results = {{pool}, {pool}}};
    return part_for_each(part, "normalizers", read_one, normalizer);
}

bool normalize(Normalizer *normalizer, Slice *text) {
    for (int i = 0; i < normalizer->count && text->begin < text->end; i++) {
        Buffer *out = &normalizer->results[i % 2];
        out->bytes = 0;
        if (!normalizer->steps[i](*text, out))
            return false;
        *text = (Slice){out->data, (char *)out->data + out->bytes};
    }
    return true;
}
