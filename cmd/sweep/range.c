#include "cmd/sweep/range.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool read_end(const char *text, size_t length, double *value, bool *is_whole) {
    ShortText end = format_short("%.*s", (int)length, text);
    if (length >= sizeof end.text || !parse_number(trim_blanks(end.text), value))
        return false;
    *is_whole &= *value == floor(*value) && fabs(*value) < 0x1p53 && !strchr(end.text, '.');
    return true;
}

bool range_parse(const char *text, NumberRange *range) {
    const char *dots = strstr(text, "..");
    range->is_whole = true;
    return dots && read_end(text, (size_t)(dots - text), &range->low, &range->is_whole) &&
           read_end(dots + 2, strlen(dots + 2), &range->high, &range->is_whole);
}

ShortText range_draw(const NumberRange *range, double unit) {
    enum { DIGITS = 3, MOST_DIGITS = 17 };
    const double low = range->low, high = range->high;
    const double end = range->is_whole ? high + 1 : high; // so that rounding down gives `high` its share
    const bool is_logarithmic = low > 0 && high >= 10 * low * (1 - 1e-9);
    double value =
        is_logarithmic ? exp(log(low) * (1 - unit) + log(end) * unit) : low * (1 - unit) + end * unit;
    if (range->is_whole)
        return format_short("%.0f", fmax(low, fmin(floor(value), high)) + 0.0);
    // 0.99..0.999 needs more of them, since its ends share their first two.
    const double shared = floor(log10(fmax(fabs(low), fabs(high)) / (high - low)));
    value = strtod(format_short("%.*g", (int)fmin(DIGITS + fmax(shared, 0), MOST_DIGITS), value).text, NULL);
    return format_exact(fmax(low, fmin(value, high)));
}
