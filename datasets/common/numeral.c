#include "datasets/common/numeral.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/text.h"

static inline bool is_digit(char c) {
    return (unsigned char)(c - '0') < 10;
}

static inline const char *take_digits(const char *text, uint64_t *number) {
    uint64_t sum = *number;
    for (; is_digit(*text); text++)
        sum = 10 * sum + (uint64_t)(*text - '0');
    *number = sum;
    return text;
}

// The length of the one of `marks` that starts the text, or 0.
static size_t mark_at(const char *text, const char *const *marks) {
    for (; *marks; marks++)
        if (starts_with(text, *marks))
            return strlen(*marks);
    return 0;
}

static size_t count_digits(const char *text) {
    return strspn(text, "0123456789");
}

// Whether a mark between `whole` digits from `start` and `fraction` more could separate thousands.
static inline bool could_group(const char *start, int64_t whole, int64_t fraction) {
    return (fraction == 3) & (whole >= 1) & (whole <= 3) & (*start != '0');
}

// Copies the digits of 1,234,567 or the like, and returns what follows. A single point or comma with
// nothing after its group is left for a decimal mark.
static const char *take_groups(const char *text, char **plain, Numeral *numeral) {
    // Spaces, plain and unbreakable, and apostrophes.
    static const char *const marks[] = {".", ",", " ", "\xc2\xa0", "\xe2\x80\xaf", "'", "\xe2\x80\x99", NULL};
    size_t digits = count_digits(text),
           length = digits && digits <= 3 && *text != '0' ? mark_at(text + digits, marks) : 0;
    const char *mark = text + digits, *end = mark;
    int groups = 0;
    for (; length && strncmp(end, mark, length) == 0 && count_digits(end + length) == 3; groups++)
        end += length + 3;
    bool could_be_decimal = *mark == '.' || *mark == ',';
    if (could_be_decimal && groups == 1 && *end != '.' + ',' - *mark)
        end = mark;
    numeral->grouped = end != mark && could_be_decimal;
    numeral->decimal = (char)(numeral->grouped ? '.' + ',' - *mark : 0);
    for (; text < end; text++)
        if (is_digit(*text))
            *(*plain)++ = *text;
    return end;
}

// Rewrites the text the way that strtod wants it.
static bool read_unusual(const char *text, Numeral *numeral) {
    static const char *const minuses[] = {"-", "\xe2\x88\x92", NULL}, *const spaces[] = {"\xc2\xa0", NULL};
    enum { LONGEST = 399 };
    char plain[LONGEST + 2], *end = plain; // it gains a sign
    if (strnlen(text, LONGEST + 1) > LONGEST)
        return false;
    text += mark_at(text, spaces);
    size_t minus = mark_at(text, minuses);
    *end++ = minus ? '-' : '+';
    *numeral = (Numeral){0};
    const char *start = text + (minus ? minus : *text == '+');
    text = take_groups(start, &end, numeral);
    if (*text == '.' || *text == ',') {
        if (numeral->decimal && numeral->decimal != *text)
            return false;
        numeral->doubtful =
            could_group(start, text - start, (int64_t)count_digits(text + 1)) && !strpbrk(text, "eE");
        numeral->decimal = *text++;
        *end++ = '.';
    }
    for (; *text && !(mark_at(text, spaces) && !text[mark_at(text, spaces)]); text++)
        *end++ = *text;
    *end = '\0';
    char *read = NULL;
    numeral->value = strtod(plain, &read);
    return read == end && !plain[strspn(plain, "0123456789+-.eE")];
}

// Digits that fit 64 bits, times a power of ten that a double holds exactly, come within a rounding of the
// nearest double. That is far finer than the floats which are kept, and ten times as fast as strtod.
bool numeral_read(const char *text, Numeral *numeral) {
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    static const double signs[] = {1, -1};
    enum { MOST_DIGITS = 19 };
    bool negative = *text == '-';
    uint64_t digits = 0, power = 0;
    const char *start = text + (negative | (*text == '+')), *point = take_digits(start, &digits);
    bool has_mark = *point == '.' || *point == ',';
    const char *end = has_mark ? take_digits(point + 1, &digits) : point, *last = end;
    int64_t whole = point - start, fraction = end - point - has_mark, exponent = -fraction;
    if ((*end == 'e' || *end == 'E') && is_digit(end[1 + (end[1] == '-' || end[1] == '+')])) {
        last = take_digits(end + 1 + !is_digit(end[1]), &power);
        exponent += last - end > 5 ? INT32_MAX : end[1] == '-' ? -(int64_t)power : (int64_t)power;
    }
    if (*last || whole + fraction == 0 || whole + fraction > MOST_DIGITS || exponent <= -COUNT_OF(powers) ||
        exponent >= COUNT_OF(powers))
        return (whole + fraction > 0 || *text & 0x80) && read_unusual(text, numeral);
    double size = exponent <= 0 ? (double)digits / powers[-exponent] : (double)digits * powers[exponent];
    *numeral = (Numeral){size * signs[negative], (char)(has_mark ? *point : 0), false,
                         could_group(start, whole, fraction) && last == end};
    return true;
}
