// Numbers as people and spreadsheets write them: 1.5, 1,5, -2e3, 1,234.5, 1.234,5 or 1 234,5.
#pragma once

#include "core/base/common.h"

typedef struct {
    double value;
    char decimal;  // the decimal mark that it has, or that its thousands imply; 0 for neither
    bool grouped;  // it marks its thousands, for certain
    bool doubtful; // like 1,234: `value` takes the mark for a decimal one, but it could mark thousands
} Numeral;

// Reads the whole of `text`. "nan", "inf" and "0x10" are not numbers.
bool numeral_read(const char *text, Numeral *numeral);
