#include "core/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local Error last;

Error *error_last(void) {
    return &last;
}

void error_set(ErrorKind kind, const char *format, ...) {
    Error error = {.kind = kind}; // a copy, because an argument may be the previous message
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    last = error;
}

void error_prepend(const char *format, ...) {
    char prefix[sizeof last.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(prefix, sizeof prefix, format, arguments);
    va_end(arguments);
    error_set(last.kind, "%s%s", prefix, last.message);
}

void error_append(const char *format, ...) {
    size_t length = strlen(last.message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last.message + length, sizeof last.message - length, format, arguments);
    va_end(arguments);
}
