// Settings that other programs know under several names.
#pragma once

#include <stdlib.h>

typedef struct {
    const char *name, *value;
} Variable;

// The first of `names`, which end with NULL, that is set and not empty. Zeroed where none is.
static inline Variable environment_first(const char *const *names) {
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value && *value)
            return (Variable){.name = *names, .value = value};
    }
    return (Variable){0};
}

#define ENVIRONMENT_FIRST(...) environment_first((const char *const[]){__VA_ARGS__, NULL})
