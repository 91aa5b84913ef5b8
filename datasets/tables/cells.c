#include "datasets/tables/cells.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <utf8proc.h>

#include "core/base/text.h"
#include "datasets/tables/dates.h"

bool cell_is_missing(const char *text) {
    static const char *const spellings[] = {"", "NA", "N/A", "NaN", "null", "?", "#N/A", "\xc2\xa0"};
    if (!strchr("Nn?#\xc2", *text) || strcmp(text, "Na") == 0) // that one is sodium
        return false;
    for (int i = 0; i < COUNT_OF(spellings); i++)
        if (strcasecmp(text, spellings[i]) == 0)
            return true;
    return false;
}

bool cell_is_no_number(const char *text) {
    static const char *const spellings[] = {"<NA>",    "None",    "NaT",   "\\N",   ".",
                                            "#DIV/0!", "#VALUE!", "#NUM!", "#NULL!"};
    for (int i = 0; i < COUNT_OF(spellings); i++)
        if (strcmp(text, spellings[i]) == 0)
            return true;
    // Databases write these for no date, or for one that has not come yet.
    return starts_with(text, "9999-12-31") || starts_with(text, "0001-01-01") ||
           starts_with(text, "0000-00-00");
}

static bool read_clock(const char *text, Quantity *quantity) {
    double seconds = 0;
    const bool is_clock = clock_read(text, &seconds, &(int){0});
    *quantity = (Quantity){{.value = seconds / 3600}, CLOCK_UNIT};
    return is_clock;
}

// As in $, €, US$ or EUR.
static bool is_currency(const char *unit) {
    static const char *const codes[] = {"USD", "EUR", "GBP", "CHF", "JPY", "INR", "Rs."};
    for (int i = 0; i < COUNT_OF(codes); i++)
        if (strcmp(unit, codes[i]) == 0)
            return true;
    int32_t code = 0;
    const char *symbol = unit + min64(2, (int64_t)strspn(unit, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"));
    const utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)symbol, -1, &code);
    return length > 0 && !symbol[length] && utf8proc_category(code) == UTF8PROC_CATEGORY_SC;
}

// Copies [begin, end) to the unit, less spaces, signs and the brackets in which accountants write a loss.
static bool take_unit(const char *begin, const char *end, Quantity *quantity, int *minuses) {
    size_t length = strlen(quantity->unit);
    for (; begin < end; begin++) {
        const bool is_long_minus = starts_with(begin, "\xe2\x88\x92");
        if (is_long_minus || starts_with(begin, "\xc2\xa0") || starts_with(begin, "\xe2\x80\xaf")) {
            *minuses += is_long_minus;
            begin += *begin == '\xc2' ? 1 : 2;
        } else if (*begin == '-' || *begin == '(') {
            ++*minuses;
        } else if (*begin != ' ' && *begin != '+') {
            if (length + 1 == sizeof quantity->unit)
                return false;
            quantity->unit[length++] = *begin;
        }
    }
    return true;
}

bool quantity_read(const char *text, Quantity *quantity) {
    const char *end = text + strlen(text), *first = text + strcspn(text, "0123456789"), *last = end;
    char number[64];
    int minuses = 0;
    *quantity = (Quantity){0};
    if (!*first) // a spreadsheet's accounting form of zero
        return *text && end[-1] == '-' && take_unit(text, end, quantity, &minuses) &&
               (quantity->is_certain = quantity->is_money = is_currency(quantity->unit));
    if (strchr(first, ':'))
        return read_clock(text, quantity);
    while (!isdigit((unsigned char)last[-1]))
        last--;
    first -= first > text && first[-1] == '.';
    end -= end[-1] == ')' && memchr(text, '(', (size_t)(first - text));
    if (last - first >= (int64_t)sizeof number || strpbrk(last, "+(") ||
        !take_unit(text, first, quantity, &minuses))
        return false;
    const size_t before = strlen(quantity->unit);
    Numeral *numeral = &quantity->numeral;
    snprintf(number, sizeof number, "%.*s", (int)(last - first), first);
    if (!take_unit(last, end, quantity, &minuses) || minuses > 1 || !numeral_read(number, numeral))
        return false;
    // A bank's (12.50) or 12.50- is money without a sign for it.
    quantity->is_money = *quantity->unit ? is_currency(quantity->unit) : minuses && numeral->decimal;
    quantity->is_certain = quantity->is_money || strcmp(quantity->unit, "%") == 0;
    if (quantity->is_money && numeral->doubtful && numeral->decimal == ',' && *quantity->unit &&
        strstr("$ £ ¥ ₹", quantity->unit))
        *numeral = (Numeral){.value = round(1000 * numeral->value)};
    numeral->value *= minuses ? -1 : 1;
    return quantity->is_money || (!before && *quantity->unit && (quantity->is_certain || !strchr(last, '-')));
}

Key cell_trim(Key text) {
    static const Key blanks[] = {{" ", 1}, {"\xc2\xa0", 2}, {"\xef\xbb\xbf", 3}};
    if (text.length && (int8_t)*text.bytes > ' ' && (int8_t)text.bytes[text.length - 1] > ' ')
        return text;
    for (int i = 0; i < COUNT_OF(blanks); i++) {
        const size_t length = blanks[i].length;
        if (text.length < length)
            continue;
        const bool at_start = memcmp(text.bytes, blanks[i].bytes, length) == 0;
        if (!at_start && memcmp(text.bytes + text.length - length, blanks[i].bytes, length) != 0)
            continue;
        text = (Key){text.bytes + (at_start ? length : 0), text.length - length};
        i = -1;
    }
    return text;
}

char *cell_name(Pool *pool, const char *text) {
    const Key name = cell_trim((Key){text, strlen(text)});
    return pool_format(pool, "%.*s", (int)name.length, name.bytes);
}
