// Charts of one measure against the settings of a sweep.
#pragma once

#include "core/report/chart.h"
#include "core/report/trial_text.h"

typedef struct {
    const json_t *rows; // trials, or their means over seeds
    json_t *swept;      // the first row's settings, for their keys
    int count;
    const char *x_key; // the setting that lines run along, or NULL for bars
    Series lines[CHART_COLOURS];
    int line_count;
    int *line_of; // [count]
    Point *points;
    Bar *bars; // [count] each
} SweepCharts;

bool sweep_charts_plan(SweepCharts *charts, Pool *pool, const json_t *rows);

// Lines along the setting with the most numbers, one for each mix of the others, or else a bar for each row.
void sweep_charts_draw(SweepCharts *charts, FILE *out, const Measure *measure);

// For each setting that takes three numbers or more, a chart with a dot for each row.
void sweep_charts_scatter(SweepCharts *charts, FILE *out, const Measure *measure);
