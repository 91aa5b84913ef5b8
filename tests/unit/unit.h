#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#undef fail // ours, from error.h, sets the thread's error
#include "core/base/error.h"

#define assert_ok(call)                                 \
    do {                                                \
        if (!(call)) {                                  \
            print_error("%s\n", error_last()->message); \
            _fail(__FILE__, __LINE__);                  \
        }                                               \
    } while (0)

// Each runs one file's tests and returns how many failed.
int test_ops(void);
