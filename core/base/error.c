#include "core/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local Error last;

Error *error_last(void) {
    return &last;
}

ErrorKind error_kind_of(int reason) {
    static const int of_the_machine[] = {ENOMEM, EMFILE, ENFILE, EIO, ENOSPC, EDQUOT};
    for (int i = 0; i < COUNT_OF(of_the_machine); i++)
        if (reason == of_the_machine[i])
            return ERROR_SYSTEM;
    return ERROR_INPUT;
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
