#include "core/report/axis.h"

#include <math.h>
#include <stdio.h>

// Within these, no difference or margin overflows or vanishes.
static const double largest = 1e290, smallest = 1e-290;
static const double margin = 0.04, intervals = 6;

void extent_add(Extent *extent, double value) {
    if (!isfinite(value))
        return;
    value = fabs(value) < smallest ? 0 : fmax(-largest, fmin(value, largest));
    extent->low = extent->count ? fmin(extent->low, value) : value;
    extent->high = extent->count ? fmax(extent->high, value) : value;
    if (value > 0 && (extent->least_positive == 0 || value < extent->least_positive))
        extent->least_positive = value;
    extent->count++;
}

// The least of 1, 2 and 5 times a power of ten that is `least` or more.
static double round_step(double least) {
    double power = pow(10, floor(log10(least))), digit = least / power;
    return power * (digit <= 1 ? 1 : digit <= 2 ? 2 : digit <= 5 ? 5 : 10);
}

static void add_tick(Axis *axis, double value) {
    double at = axis->scale == SCALE_LOG ? log10(value) : value, slack = 1e-9 * (axis->high - axis->low);
    if (at >= axis->low - slack && at <= axis->high + slack && axis->tick_count < MOST_TICKS)
        axis->ticks[axis->tick_count++] = value;
}

static Axis fit_log(Extent extent) {
    static const double digits[] = {1, 2, 5};
    double low = log10(extent.least_positive), high = log10(extent.high);
    double spare = fmax(margin * (high - low), (0.8 - (high - low)) / 2); // room for two ticks
    Axis axis = {SCALE_LOG, low - spare, high + spare};
    double span = axis.high - axis.low;
    int step = (int)round_step(fmax(1, span / (intervals + 3)));
    for (int power = step * (int)floor(axis.low / step); power <= axis.high; power += step)
        for (int i = 0; i < (span < 2.5 ? COUNT_OF(digits) : 1); i++)
            add_tick(&axis, digits[i] * pow(10, power));
    return axis;
}

static Axis fit_linear(Extent extent, Scale scale) {
    double low = scale == SCALE_FROM_ZERO || scale == SCALE_WHOLE ? fmin(extent.low, 0) : extent.low;
    double size = fmax(fabs(low), fabs(extent.high)), span = extent.high - low;
    double spare = span > 1e-5 * size ? margin * span : size > 0 ? size / 10 : 1;
    Axis axis = {scale, low >= 0 ? fmax(low - spare, 0) : low - spare, extent.high + spare};
    if (scale == SCALE_SHARE && extent.high <= 1)
        axis.high = fmin(axis.high, 1);
    double step = fmax(round_step((axis.high - axis.low) / intervals), scale == SCALE_WHOLE ? 1 : 0);
    for (int i = 0; i < MOST_TICKS; i++)
        add_tick(&axis, (floor(axis.low / step) + i) * step);
    return axis;
}

Axis axis_fit(Extent extent, Scale scale) {
    bool wide = extent.low >= 0 && extent.high > 10 * extent.least_positive;
    if (extent.high > 0 && (scale == SCALE_LOG || (scale == SCALE_AUTO && wide)))
        return fit_log(extent);
    return fit_linear(extent, scale == SCALE_LOG || scale == SCALE_AUTO ? SCALE_LINEAR : scale);
}

double axis_place(const Axis *axis, double value) {
    double at = axis->scale == SCALE_LOG ? log10(fmax(value, smallest)) : value;
    return (fmax(axis->low, fmin(at, axis->high)) - axis->low) / (axis->high - axis->low);
}

ShortText axis_label(const Axis *axis, double value) {
    static const char *const units[] = {"", "k", "M", "G"};
    double size = fabs(value),
           top = axis->scale == SCALE_LOG ? size : fmax(fabs(axis->low), fabs(axis->high));
    int unit = top >= 1e4 && top < 1e12 && size > 0 ? (int)(log10(top) / 3) : 0;
    if (fmod(size, pow(1000, unit) / 100) != 0) // 16384 reads better than 16.384k
        unit = 0;
    return axis->scale == SCALE_SHARE ? format_short("%.8g%%", 100 * value)
                                      : format_short("%.8g%s", value / pow(1000, unit), units[unit]);
}
