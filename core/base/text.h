// Numbers and names as people read them.
#pragma once

#include "core/base/common.h"

typedef struct {
    const char **names;
    int count;
} Names;

// Returned by value, so that `format_count(n).text` can be an argument of printf.
typedef struct {
    char text[64];
} ShortText;

PRINTF_LIKE(1) ShortText format_short(const char *format, ...); // cut to fit

ShortText format_count(int64_t count);     // 33,646,666
ShortText format_bytes(int64_t bytes);     // 128.4 MB, in powers of 1024
ShortText format_duration(double seconds); // 4.2s, 3m05s, 2h10m
ShortText format_percent(double share);    // 63.60%
ShortText format_figure(double value);     // four digits, whatever the size; a dash for NaN
ShortText format_exact(double value);      // the shortest form that reads back as the same double

// The ending of a noun after this count.
static inline const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}

// Reads a decimal number that fills the whole of `text`. "12abc", "nan" and "0x10" are not numbers.
bool parse_number(const char *text, double *value);

#define BLANKS " \t\r\n"

// Cuts off the blanks at the end, and passes over those at the start.
char *trim_blanks(char *text);

// Cuts the first line off `*text`, at any kind of line end, and trims it. After the last, `*text` is NULL.
char *take_line(char **text);

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);

// Whether `name` is `prefix` or lies under it: layer4 covers layer4.0, but not layer40.
bool name_is_under(const char *name, const char *prefix);

// Collects the names that would have been right, to help with one that is not.
typedef struct {
    const char *given, *nearest;
    int distance, count;
    char all[600];
} Suggestion;

void suggestion_offer(Suggestion *suggestion, const char *name);

// Ends the current error with "; did you mean ...?" or, when nothing is close, with the names.
// Returns false, like the functions that set errors.
bool suggestion_append(const Suggestion *suggestion);
