// What a cell's text stands for.
#pragma once

#include "core/base/pool.h"
#include "datasets/common/numeral.h"

// Empty, NA, N/A, #N/A, NaN, null or ?, in any letter case.
bool cell_is_missing(const char *text);

static inline bool cell_is_number(const char *text) {
    return numeral_read(text, &(Numeral){0});
}

static inline bool cell_is_word(const char *text) {
    return !cell_is_missing(text) && !cell_is_number(text);
}

// A copy in UTF-8, without the unbreakable spaces and byte-order marks that may lie around it.
char *cell_name(Pool *pool, const char *text);
