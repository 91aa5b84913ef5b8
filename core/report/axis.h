// The range and ticks of one side of a plot.
#pragma once

#include "core/base/text.h"

typedef enum {
    SCALE_LINEAR,
    SCALE_FROM_ZERO,
    SCALE_WHOLE, // from zero, with ticks at whole numbers
    SCALE_SHARE, // within 0 to 1, labelled in percent
    SCALE_LOG,
    SCALE_AUTO, // logarithmic where the values span more than a power of ten
} Scale;

// What an axis must hold. A zeroed Extent is empty.
typedef struct {
    int64_t count;
    double low, high, least_positive;
} Extent;

// Passes over what is not finite.
void extent_add(Extent *extent, double value);

enum { MOST_TICKS = 12 };

typedef struct {
    Scale scale;      // never SCALE_AUTO
    double low, high; // powers of ten on a logarithmic axis
    double ticks[MOST_TICKS];
    int tick_count;
} Axis;

// Any extent gives a usable axis, also an empty one or a single value.
Axis axis_fit(Extent extent, Scale scale);

// From 0 at the low end to 1 at the high end. Values beyond an end lie on it.
double axis_place(const Axis *axis, double value);

ShortText axis_label(const Axis *axis, double value);
