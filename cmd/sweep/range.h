// A value such as 1e-4..1e-1, which --random draws numbers from.
#pragma once

#include "core/base/text.h"

typedef struct {
    double low, high;
    bool is_whole; // both ends are whole, and neither is written with a point
} NumberRange;

// False for any other value, such as the path ../x.
bool range_parse(const char *text, NumberRange *range);

// The number that lies `unit` (0 to 1) of the way along: on a logarithmic scale where both ends are above 0
// and one is ten times the other or more. It has only the digits that tell draws apart.
ShortText range_draw(const NumberRange *range, double unit);
