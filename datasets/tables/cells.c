#include "datasets/tables/cells.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <utf8proc.h>

#include "core/base/text.h"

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
    return false;
}

static bool read_clock(const char *text, Quantity *quantity) {
    static const char *const formats[] = {"%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p"};
    for (int i = 0; i < COUNT_OF(formats); i++) {
        struct tm time = {0};
        const char *end = strptime(text, formats[i], &time);
        *quantity =
            (Quantity){{.value = time.tm_hour + time.tm_min / 60.0 + time.tm_sec / 3600.0}, CLOCK_UNIT};
        if (end && !*end)
            return true;
    }
    return false;
}

// As in $, € or US$.
static bool is_currency(const char *unit) {
    int32_t code = 0;
    const char *symbol = unit + min64(2, (int64_t)strspn(unit, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"));
    const utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)symbol, -1, &code);
    return length > 0 && !symbol[length] && utf8proc_category(code) == UTF8PROC_CATEGORY_SC;
}

// Copies [begin, end) to the unit, less spaces and a minus, which it counts.
static bool take_unit(const char *begin, const char *end, Quantity *quantity, int *minuses) {
    size_t length = strlen(quantity->unit);
    for (; begin < end; begin++) {
        if (starts_with(begin, "\xc2\xa0") || starts_with(begin, "\xe2\x80\xaf"))
            begin += *begin == '\xc2' ? 1 : 2;
        else if (*begin == '-' && minuses)
            ++*minuses;
        else if (*begin != ' ' && length + 1 == sizeof quantity->unit)
            return false;
        else if (*begin != ' ')
            quantity->unit[length++] = *begin;
    }
    return true;
}

bool quantity_read(const char *text, Quantity *quantity) {
    const char *end = text + strlen(text), *first = text + strcspn(text, "0123456789"), *last = end;
    const bool is_bracketed = *text == '(' && end[-1] == ')'; // as accountants write a loss
    char number[64];
    int minuses = is_bracketed;
    if (!*first || strchr(first, ':'))
        return *first && read_clock(text, quantity);
    while (!isdigit((unsigned char)last[-1]))
        last--;
    first -= first > text && first[-1] == '.';
    *quantity = (Quantity){0};
    if (last - first >= (int64_t)sizeof number || !take_unit(text + is_bracketed, first, quantity, &minuses))
        return false;
    const size_t before = strlen(quantity->unit);
    snprintf(number, sizeof number, "%.*s", (int)(last - first), first);
    if (!take_unit(last, end - is_bracketed, quantity, NULL) || !*quantity->unit || minuses > 1 ||
        !numeral_read(number, &quantity->numeral))
        return false;
    Numeral *numeral = &quantity->numeral;
    quantity->is_money = is_currency(quantity->unit);
    quantity->is_certain = quantity->is_money || strcmp(quantity->unit, "%") == 0;
    if (quantity->is_money && numeral->doubtful && numeral->decimal == ',' &&
        strcmp(quantity->unit, "$") == 0)
        *numeral = (Numeral){.value = round(1000 * numeral->value)};
    numeral->value *= minuses ? -1 : 1;
    return !before || quantity->is_money;
}

char *cell_name(Pool *pool, const char *text) {
    static const char *const blanks[] = {" ", "\xc2\xa0", "\xef\xbb\xbf"};
    char *name = pool_format(pool, "%s", text), *end = name ? name + strlen(name) : NULL;
    for (int i = 0; name && i < COUNT_OF(blanks); i++) {
        size_t length = strlen(blanks[i]);
        bool at_start = starts_with(name, blanks[i]);
        if (!at_start && ((size_t)(end - name) < length || strcmp(end - length, blanks[i]) != 0))
            continue;
        if (at_start)
            name += length;
        else
            *(end -= length) = '\0';
        i = -1;
    }
    return name;
}
