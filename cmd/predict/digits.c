#include "cmd/predict/digits.h"

#include <math.h>
#include <string.h>

enum { FEWEST_DIGITS = 7, MOST_DIGITS = 9, SMALLEST_PLAIN_POWER = -4 };

// digits × 10^power
typedef struct {
    int64_t digits;
    int power;
} Decimal;

static Decimal shortest_decimal(float size) {
    int power = (int)floor(log10((double)size)) - (FEWEST_DIGITS - 1);
    double scale = pow(10, -power);
    for (int count = FEWEST_DIGITS; count < MOST_DIGITS && (float)(round(size * scale) / scale) != size;
         count++) {
        scale *= 10;
        power--;
    }
    Decimal decimal = {(int64_t)round(size * scale), power};
    for (; decimal.digits % 10 == 0; decimal.digits /= 10)
        decimal.power++;
    return decimal;
}

// Writes backwards from `end`, as digits come, and returns the start.
static char *put_plain(char *end, Decimal decimal) {
    for (int place = (int)min64(decimal.power, 0); decimal.digits || place <= 0; place++) {
        const bool is_digit = place >= decimal.power;
        *--end = (char)('0' + (is_digit ? decimal.digits % 10 : 0));
        decimal.digits /= is_digit ? 10 : 1;
        if (place == -1)
            *--end = '.';
    }
    return end;
}

static char *put_decimal(char *end, Decimal decimal) {
    int first = decimal.power; // of the first digit
    for (int64_t rest = decimal.digits; rest >= 10; rest /= 10)
        first++;
    if (first >= SMALLEST_PLAIN_POWER && first < MOST_DIGITS)
        return put_plain(end, decimal);
    const int size = first < 0 ? -first : first;
    const char exponent[] = {'e', first < 0 ? '-' : '+', (char)('0' + size / 10), (char)('0' + size % 10)};
    end = memcpy(end - sizeof exponent, exponent, sizeof exponent);
    return put_plain(end, (Decimal){decimal.digits, decimal.power - first});
}

ShortText format_float(float value) {
    ShortText out = {0};
    char *end = out.text + sizeof out.text - 1;
    char *start = put_decimal(end, value == 0 ? (Decimal){0} : shortest_decimal(fabsf(value)));
    if (signbit(value))
        *--start = '-';
    memmove(out.text, start, (size_t)(end - start) + 1);
    return out;
}
