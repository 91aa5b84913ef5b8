#include "core/report/sweep_charts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/report/means.h"
#include "core/report/ranking.h"

enum { FEWEST_NUMBERS = 3 }; // along an axis

static const json_t *row_at(const SweepCharts *charts, int index) {
    return json_array_get(charts->rows, (size_t)index);
}

static const json_t *setting_at(const SweepCharts *charts, int index, const char *key) {
    return setting_of(row_at(charts, index), key);
}

// How many values a setting takes, or 0 where one is not a number.
static int count_numbers(const SweepCharts *charts, const char *key) {
    int distinct = 0;
    for (int i = 0; i < charts->count; i++) {
        if (!json_is_number(setting_at(charts, i, key)))
            return 0;
        int first = 0;
        while (!json_equal(setting_at(charts, first, key), setting_at(charts, i, key)))
            first++;
        distinct += first == i;
    }
    return distinct;
}

// There are none where colours would not suffice, or where few rows share one, as with random settings.
static bool plan_lines(SweepCharts *charts, Pool *pool) {
    const char *key = NULL;
    const json_t *value = NULL;
    int most = FEWEST_NUMBERS - 1;
    json_object_foreach(charts->swept, key, value) {
        int count = count_numbers(charts, key);
        charts->x_key = count > most ? key : charts->x_key;
        most = (int)max64(most, count);
    }
    for (int i = 0; charts->x_key && i < charts->count; i++) {
        const char *label = settings_label(pool, row_at(charts, i), charts->x_key);
        if (!label)
            return false;
        int line = 0;
        while (line < charts->line_count && strcmp(charts->lines[line].label, label) != 0)
            line++;
        if (line == CHART_COLOURS)
            charts->x_key = NULL;
        else if (line == charts->line_count)
            charts->lines[charts->line_count++] = (Series){label, .colour = line};
        charts->line_of[i] = line;
    }
    if (2 * charts->line_count > charts->count)
        charts->x_key = NULL;
    return true;
}

bool sweep_charts_plan(SweepCharts *charts, Pool *pool, const json_t *rows) {
    *charts = (SweepCharts){.rows = rows, .swept = swept_settings(rows), .count = (int)json_array_size(rows)};
    charts->line_of = POOL_NEW(pool, int, charts->count);
    charts->points = POOL_NEW(pool, Point, charts->count);
    charts->bars = POOL_NEW(pool, Bar, charts->count);
    if (!charts->line_of || !charts->points || !charts->bars)
        return false;
    for (int i = 0; i < charts->count; i++) {
        charts->bars[i].label = settings_label(pool, row_at(charts, i), NULL);
        if (!charts->bars[i].label)
            return false;
    }
    return plan_lines(charts, pool);
}

// A mean's band is its spread on each side.
static Point point_at(const SweepCharts *charts, int index, const char *key, const Measure *measure) {
    const json_t *row = row_at(charts, index);
    const double unit = measure->unit == UNIT_BYTES ? 1 << 20 : 1, y = ranking_value(row, measure) / unit;
    const double spread = fmax(json_real_at(json_object_get(row, "spread"), measure->key.text) / unit, 0);
    return (Point){json_number_value(setting_at(charts, index, key)), y, y - spread, y + spread};
}

// Logarithmic where the numbers span much, and crowd at the low end.
static Scale scale_of_points(const SweepCharts *charts) {
    Extent x = {0};
    int lower = 0;
    for (int i = 0; i < charts->count; i++)
        extent_add(&x, charts->points[i].x);
    for (int i = 0; i < charts->count; i++)
        lower += charts->points[i].x < (x.low + x.high) / 2;
    return x.low > 0 && x.high >= 8 * x.low && 3 * lower >= 2 * charts->count ? SCALE_LOG : SCALE_LINEAR;
}

// The series hold all of `charts->points`.
static void draw_along(const SweepCharts *charts, FILE *out, const Measure *measure, LineChart chart) {
    static const struct {
        Scale scale;
        const char *words;
    } units[] = {[UNIT_NONE] = {SCALE_AUTO, ""},
                 [UNIT_RATE] = {SCALE_FROM_ZERO, ""},
                 [UNIT_SECONDS] = {SCALE_AUTO, ", in seconds"},
                 [UNIT_BYTES] = {SCALE_FROM_ZERO, ", in MB"},
                 [UNIT_SHARE] = {SCALE_SHARE, ""}};
    char title[2 * sizeof(ShortText)];
    snprintf(title, sizeof title, "%s by %.40s%s", measure->title.text, chart.x_label,
             units[measure->unit].words);
    chart.title = title;
    chart.x_scale = scale_of_points(charts);
    chart.y_scale = units[measure->unit].scale;
    chart_lines(out, &chart);
}

static int by_x(const void *a, const void *b) {
    double left = ((const Point *)a)->x, right = ((const Point *)b)->x;
    return (left > right) - (left < right);
}

// Drawn values may lie so close together that their labels would overlap.
static bool points_are_apart(const Series *series, Scale scale) {
    const double least_share = 0.08;
    const Point *first = series->points, *last = first + series->count - 1;

    for (const Point *point = first; point < last; point++)
        if (scale == SCALE_LOG ? log(point[1].x / point->x) < least_share * log(last->x / first->x)
                               : point[1].x - point->x < least_share * (last->x - first->x))
            return false;
    return true;
}

static void draw_lines(SweepCharts *charts, FILE *out, const Measure *measure) {
    Series lines[CHART_COLOURS] = {0};
    Point *next = charts->points;

    for (int line = 0; line < charts->line_count; line++) {
        Point *first = next;
        for (int i = 0; i < charts->count; i++)
            if (charts->line_of[i] == line)
                *next++ = point_at(charts, i, charts->x_key, measure);
        qsort(first, (size_t)(next - first), sizeof *first, by_x);
        const char *label = charts->lines[line].label;
        lines[line] = (Series){*label ? label : NULL, first, (int)(next - first), line};
    }
    const bool ticks_at_points = lines->count > 1 && points_are_apart(lines, scale_of_points(charts));
    draw_along(charts, out, measure,
               (LineChart){.x_label = charts->x_key,
                           .series = lines,
                           .count = charts->line_count,
                           .ticks_at_points = ticks_at_points});
}

static void draw_bars(SweepCharts *charts, FILE *out, const Measure *measure) {
    enum { USUAL = 0, BEST = 2 };
    double best = NAN;
    for (int i = 0; i < charts->count; i++)
        best = (measure->rises ? fmax : fmin)(best, ranking_value(row_at(charts, i), measure));
    for (int i = 0; i < charts->count; i++) {
        Bar *bar = &charts->bars[i];
        const char *fault = trial_fault(row_at(charts, i));
        bar->value = ranking_value(row_at(charts, i), measure);
        bar->colour = bar->value == best ? BEST : USUAL;
        bar->figure = fault ? format_short("%s", fault) : mean_text(row_at(charts, i), measure);
    }
    chart_bars(out, measure->title.text, charts->bars, charts->count);
}

void sweep_charts_draw(SweepCharts *charts, FILE *out, const Measure *measure) {
    (charts->x_key ? draw_lines : draw_bars)(charts, out, measure);
}

void sweep_charts_scatter(SweepCharts *charts, FILE *out, const Measure *measure) {
    const Series dots = {.points = charts->points, .count = charts->count, .marks = MARKS_DOTS};
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach(charts->swept, key, value) {
        if (count_numbers(charts, key) < FEWEST_NUMBERS)
            continue;
        for (int i = 0; i < charts->count; i++) {
            Point *point = &charts->points[i];
            *point = point_at(charts, i, key, measure);
            point->low = point->high = point->y;
        }
        draw_along(charts, out, measure, (LineChart){.x_label = key, .series = &dots, .count = 1});
    }
}
