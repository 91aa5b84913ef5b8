// What a cell's text stands for.
#pragma once

#include "core/base/dictionary.h"
#include "datasets/common/numeral.h"

// Empty, NA, N/A, #N/A, NaN, null or ?, in any letter case.
bool cell_is_missing(const char *text);

// What else programs write where a number or a date is missing, such as <NA>, None or #DIV/0!.
bool cell_is_no_number(const char *text);

// A number with a unit: $57.00, (57 €), 57%, 57 kg, or 13:45, which counts in hours.
typedef struct {
    Numeral numeral;
    char unit[16];
    bool is_money, is_certain; // a word after a number may be no unit
} Quantity;

#define CLOCK_UNIT ":"

bool quantity_read(const char *text, Quantity *quantity);

static inline bool cell_is_number(const char *text) {
    return numeral_read(text, &(Numeral){0});
}

static inline bool cell_is_word(const char *text) {
    return !cell_is_missing(text) && !cell_is_number(text);
}

// Without the unbreakable spaces and byte-order marks that may lie around it.
Key cell_trim(Key text);

// A copy of that.
char *cell_name(Pool *pool, const char *text);
