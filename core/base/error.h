// A function that can fail returns false or NULL and leaves the reason in its thread's error.
// Callers pass the failure up, and may add context; only cmd/ prints it.
#pragma once

#include "core/base/common.h"

// The values are the program's exit statuses.
typedef enum {
    ERROR_SYSTEM = 1, // disk, memory, device, divergence
    ERROR_INPUT = 2,  // arguments, config, data, checkpoint
} ErrorKind;

typedef struct {
    ErrorKind kind;
    char message[2048];
} Error;

// This thread's latest error. Copying it carries a failure to another thread.
Error *error_last(void);

PRINTF_LIKE(2) void error_set(ErrorKind kind, const char *format, ...);
PRINTF_LIKE(1) void error_prepend(const char *format, ...);
PRINTF_LIKE(1) void error_append(const char *format, ...);

// Appends advice about the input, unless the input is not at fault.
#define error_advise(...) (error_last()->kind == ERROR_INPUT ? error_append(__VA_ARGS__) : (void)0)

// Whose fault it is that a call on the user's file failed with this errno.
ErrorKind error_kind_of(int reason);

// Marks the end of an expression that records an error, so that callers can `return fail(...)`.
static inline bool failed(void) {
    return false;
}

#define refuse(...) (error_set(ERROR_INPUT, __VA_ARGS__), failed())
#define fail(...) (error_set(ERROR_SYSTEM, __VA_ARGS__), failed())
#define refuse_or_fail(reason, ...) (error_set(error_kind_of(reason), __VA_ARGS__), failed())
