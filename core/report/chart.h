// Charts for pages. Each is a <section>, which goes inside <div class="cards">.
#pragma once

#include <math.h>
#include <stdio.h>

#include "core/report/axis.h"

// Grey is for the many, and lies behind the colours.
enum { CHART_COLOURS = 6, CHART_GREY = CHART_COLOURS };

static inline int chart_colour(int place) {
    return place < CHART_COLOURS ? place : CHART_GREY;
}

// A point may stand for many, whose values lie from `low` to `high`. A `y` that is not finite breaks the
// line.
typedef struct {
    double x, y, low, high;
} Point;

static inline bool point_is_finite(const Point *point) {
    return isfinite(point->x) && isfinite(point->y);
}

typedef struct {
    const char *label; // NULL keeps it out of the legend
    const Point *points;
    int count, colour;
    bool faint;
    // Usually a line, with dots where there are few points. A guide is dashed, and one without marks only
    // widens the axes.
    enum { MARKS_USUAL, MARKS_LINE, MARKS_DOTS, MARKS_GUIDE, MARKS_NONE } marks;
    const char *hint; // shown under the pointer; may be NULL
} Series;

// The stroke that stands for a series, inside an element of the class `legend`.
void chart_swatch(FILE *out, const Series *series);

typedef struct {
    const char *title, *x_label;
    Scale x_scale, y_scale;
    const Series *series;
    int count;
    const char *mark_label; // with one, a dashed line stands at `mark`
    double mark;
    bool ticks_at_points; // of the first series, where there are few
    bool wide;
    const char *caption; // beside the title; may be NULL
} LineChart;

void chart_lines(FILE *out, const LineChart *chart);

typedef struct {
    const char *label;
    double value; // NaN draws no bar
    ShortText figure;
    int colour;
} Bar;

void chart_bars(FILE *out, const char *title, const Bar *bars, int count);
