// Environment variables. One that is empty counts as not set.
#pragma once

#include <stdlib.h>

static inline const char *environment_value(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

typedef struct {
    const char *name, *value;
} Variable;

// The first of `names`, which end with NULL, that is set. Zeroed where none is.
static inline Variable environment_first(const char *const *names) {
    for (; *names; names++)
        if (environment_value(*names))
            return (Variable){.name = *names, .value = environment_value(*names)};
    return (Variable){0};
}

#define ENVIRONMENT_FIRST(...) environment_first((const char *const[]){__VA_ARGS__, NULL})
