#include "core/base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"

ShortText format_short(const char *format, ...) {
    ShortText out;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out.text, sizeof out.text, format, arguments);
    va_end(arguments);
    return out;
}

ShortText format_count(int64_t count) {
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, count), used = 0;
    ShortText out = {0};
    for (int i = 0; i < length; i++) {
        if (i > 0 && digits[i - 1] != '-' && (length - i) % 3 == 0)
            out.text[used++] = ',';
        out.text[used++] = digits[i];
    }
    return out;
}

ShortText format_bytes(int64_t bytes) {
    static const char *const units[] = {"B", "KB", "MB", "GB", "TB"};
    double size = (double)bytes;
    int unit = 0;
    for (; size >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1024;
    return format_short("%.*f %s", unit > 0, size, units[unit]);
}

ShortText format_duration(double seconds) {
    const long whole = lround(fmin(seconds, 1e12));
    if (seconds < 59.95)
        return format_short("%.1fs", seconds);
    return whole < 3600 ? format_short("%ldm%02lds", whole / 60, whole % 60)
                        : format_short("%ldh%02ldm", whole / 3600, whole / 60 % 60);
}

ShortText format_percent(double share) {
    return format_short("%.2f%%", 100 * share);
}

ShortText format_figure(double value) {
    const double size = fabs(value);
    if (isnan(value))
        return (ShortText){"-"};
    if (size >= 999.95 && size < 1e9)
        return format_count(llround(value));
    return format_short(size == 0 ? "%.0f" : size < 1e-3 || size >= 1e9 ? "%.2e" : "%#.4g", value);
}

ShortText format_exact(double value) {
    ShortText out;
    for (int digits = 15; digits <= 17; digits++) {
        out = format_short("%.*g", digits, value);
        if (strtod(out.text, NULL) == value)
            break;
    }
    char *exponent = strchr(out.text, 'e');
    if (exponent && !strchr(out.text, '.')) { // YAML 1.1 readers take 1e-08 for text, but not 1.0e-08
        memmove(exponent + 2, exponent, strlen(exponent) + 1);
        exponent[0] = '.';
        exponent[1] = '0';
    }
    return out;
}

bool parse_number(const char *text, double *value) {
    char *end = NULL;
    *value = strtod(text, &end);
    return end != text && !*end && !text[strspn(text, "0123456789+-.eE")] && isfinite(*value);
}

char *trim_blanks(char *text) {
    for (size_t end = strlen(text); end && strchr(BLANKS, text[end - 1]);)
        text[--end] = '\0';
    return text + strspn(text, BLANKS);
}

char *take_line(char **text) {
    char *line = *text, *end = strpbrk(line, "\r\n");
    *text = end ? end + 1 + (end[0] == '\r' && end[1] == '\n') : NULL;
    if (end)
        *end = '\0';
    return trim_blanks(line);
}

bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

bool name_is_under(const char *name, const char *prefix) {
    size_t length = strlen(prefix);
    return starts_with(name, prefix) && (name[length] == '\0' || name[length] == '.');
}

// Edits that turn `a` into `b`. Letter case is free, and swapping two neighbours is one edit.
static int edit_distance(const char *a, const char *b) {
    enum { LONGEST = 64 };
    int rows = (int)strnlen(a, LONGEST), columns = (int)strnlen(b, LONGEST);
    int cost[LONGEST + 1][LONGEST + 1];
    for (int i = 0; i <= rows; i++)
        for (int j = 0; j <= columns; j++) {
            int64_t best = i + j;
            if (i && j) {
                bool differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
                best = min64(cost[i - 1][j - 1] + differ, min64(cost[i - 1][j], cost[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = min64(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (int)best;
        }
    return cost[rows][columns];
}

void suggestion_offer(Suggestion *suggestion, const char *name) {
    int distance = edit_distance(suggestion->given, name);
    if (!suggestion->nearest || distance < suggestion->distance) {
        suggestion->nearest = name;
        suggestion->distance = distance;
    }
    size_t used = strlen(suggestion->all), room = sizeof suggestion->all - used;
    if (strlen(name) + sizeof ", , ..." <= room)
        snprintf(suggestion->all + used, room, "%s%s", used ? ", " : "", name);
    else if (!ends_with(suggestion->all, "..."))
        snprintf(suggestion->all + used, room, ", ...");
    suggestion->count++;
}

bool suggestion_append(const Suggestion *suggestion) {
    if (!suggestion->nearest)
        return false;
    int64_t longer = max64((int64_t)strlen(suggestion->given), (int64_t)strlen(suggestion->nearest));
    if (suggestion->distance <= max64(1, longer * 2 / 5))
        error_append("; did you mean '%s'?", suggestion->nearest);
    else
        error_append("; expected %s%s", suggestion->count > 1 ? "one of: " : "", suggestion->all);
    return false;
}
