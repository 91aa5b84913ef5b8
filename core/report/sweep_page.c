#include "core/report/sweep_page.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/report/chart.h"
#include "core/report/page.h"
#include "core/report/trial_text.h"

typedef struct {
    Pool pool;
    FILE *out;
    const json_t *trials;
    json_t *swept; // the first trial's settings, for their keys
    int count;
    Measures measures; // that are shown
    double *best;      // of each; NaN where no trial that is ok has it
    const char *x_key; // the setting that charts run along, or NULL for bars
    Series lines[CHART_COLOURS];
    int line_count;
    int *line_of; // [count]
    Point *points;
    Bar *bars; // [count] each
} Sweep;

static const json_t *trial_at(const Sweep *sweep, int index) {
    return json_array_get(sweep->trials, (size_t)index);
}

static const json_t *setting_at(const Sweep *sweep, int index, const char *key) {
    return json_object_get(json_object_get(trial_at(sweep, index), "settings"), key);
}

// NaN for a trial that is not ok.
static double measure_at(const Sweep *sweep, int index, const Measure *measure) {
    const json_t *trial = trial_at(sweep, index);
    return trial_fault(trial) ? NAN : field_real(trial, measure->key.text);
}

static double best_value(const Sweep *sweep, const Measure *measure) {
    double best = NAN;
    for (int i = 0; i < sweep->count; i++)
        best = (measure->rises ? fmax : fmin)(best, measure_at(sweep, i, measure));
    return best;
}

// "KEY=VALUE KEY=VALUE", without `left_out`, which may be NULL.
static const char *label_of(Sweep *sweep, int index, const char *left_out) {
    const char *label = "", *key = NULL;
    const json_t *value = NULL;
    json_object_foreach(sweep->swept, key, value) {
        if (label && key != left_out)
            label = pool_format(&sweep->pool, "%s%s%s=%s", label, *label ? " " : "", key,
                                setting_text(&sweep->pool, setting_at(sweep, index, key)));
    }
    return label;
}

// How many values a setting takes, or 0 where one is not a number.
static int count_numbers(const Sweep *sweep, const char *key) {
    int distinct = 0;
    for (int i = 0; i < sweep->count; i++) {
        if (!json_is_number(setting_at(sweep, i, key)))
            return 0;
        int first = 0;
        while (!json_equal(setting_at(sweep, first, key), setting_at(sweep, i, key)))
            first++;
        distinct += first == i;
    }
    return distinct;
}

// Lines run along the setting with the most numbers, one for each mix of the others, if colours suffice.
static bool plan_lines(Sweep *sweep) {
    const char *key = NULL;
    const json_t *value = NULL;
    int most = 2;
    json_object_foreach(sweep->swept, key, value) {
        int count = count_numbers(sweep, key);
        sweep->x_key = count > most ? key : sweep->x_key;
        most = (int)max64(most, count);
    }
    for (int i = 0; sweep->x_key && i < sweep->count; i++) {
        const char *label = label_of(sweep, i, sweep->x_key);
        if (!label)
            return false;
        int line = 0;
        while (line < sweep->line_count && strcmp(sweep->lines[line].label, label) != 0)
            line++;
        if (line == CHART_COLOURS)
            sweep->x_key = NULL;
        else if (line == sweep->line_count)
            sweep->lines[sweep->line_count++] = (Series){label, .colour = line};
        sweep->line_of[i] = line;
    }
    return true;
}

static bool choose_measures(Sweep *sweep) {
    Measures all;
    if (!measures_list(&sweep->pool, sweep->trials, &all) ||
        !(sweep->best = POOL_NEW(&sweep->pool, double, all.count)))
        return false;
    sweep->measures.items = all.items;
    for (const Measure *measure = all.items; measure < all.items + all.count; measure++)
        if (measure->is_drawn && any_trial_has(sweep->trials, measure->key.text)) {
            sweep->best[sweep->measures.count] = best_value(sweep, measure);
            sweep->measures.items[sweep->measures.count++] = *measure;
        }
    return true;
}

static bool plan(Sweep *sweep) {
    sweep->line_of = POOL_NEW(&sweep->pool, int, sweep->count);
    sweep->points = POOL_NEW(&sweep->pool, Point, sweep->count);
    sweep->bars = POOL_NEW(&sweep->pool, Bar, sweep->count);
    if (!sweep->line_of || !sweep->points || !sweep->bars || !choose_measures(sweep))
        return false;
    for (int i = 0; i < sweep->count; i++) {
        sweep->bars[i].label = label_of(sweep, i, NULL);
        if (!sweep->bars[i].label)
            return false;
    }
    return plan_lines(sweep);
}

static int by_x(const void *a, const void *b) {
    double left = ((const Point *)a)->x, right = ((const Point *)b)->x;
    return (left > right) - (left < right);
}

static void draw_lines(Sweep *sweep, const Measure *measure) {
    static const struct {
        Scale scale;
        const char *words;
    } units[] = {[UNIT_NONE] = {SCALE_AUTO, ""},
                 [UNIT_RATE] = {SCALE_FROM_ZERO, ""},
                 [UNIT_SECONDS] = {SCALE_AUTO, ", in seconds"},
                 [UNIT_BYTES] = {SCALE_FROM_ZERO, ", in MB"},
                 [UNIT_SHARE] = {SCALE_SHARE, ""}};
    Series lines[CHART_COLOURS];
    Point *next = sweep->points;
    Extent x = {0};
    for (int line = 0; line < sweep->line_count; line++) {
        Point *first = next;
        for (int i = 0; i < sweep->count; i++) {
            double y = measure_at(sweep, i, measure) / (measure->unit == UNIT_BYTES ? 1 << 20 : 1);
            if (sweep->line_of[i] != line)
                continue;
            *next = (Point){json_number_value(setting_at(sweep, i, sweep->x_key)), y, y, y};
            extent_add(&x, next++->x);
        }
        qsort(first, (size_t)(next - first), sizeof *first, by_x);
        const char *label = sweep->lines[line].label;
        lines[line] = (Series){*label ? label : NULL, first, (int)(next - first), line};
    }
    const ShortText title = format_short("%s%s", measure->title.text, units[measure->unit].words);
    chart_lines(sweep->out,
                &(LineChart){title.text, sweep->x_key,
                             x.low > 0 && x.high >= 8 * x.low ? SCALE_LOG : SCALE_LINEAR,
                             units[measure->unit].scale, lines, sweep->line_count, .ticks_at_points = true});
}

static void draw_bars(Sweep *sweep, const Measure *measure) {
    enum { USUAL = 0, BEST = 2 };
    const double best = best_value(sweep, measure);
    for (int i = 0; i < sweep->count; i++) {
        Bar *bar = &sweep->bars[i];
        const char *fault = trial_fault(trial_at(sweep, i));
        bar->value = measure_at(sweep, i, measure);
        bar->colour = bar->value == best ? BEST : USUAL;
        bar->figure = measure_text(trial_at(sweep, i), measure);
        if (fault)
            snprintf(bar->figure.text, sizeof bar->figure.text, "%s", fault);
    }
    chart_bars(sweep->out, measure->title.text, sweep->bars, sweep->count);
}

static void write_words(FILE *out, const char *element, const char *text) {
    fprintf(out, "<%s class=\"words\">", element);
    page_text(out, text);
    fprintf(out, "</%s>", element);
}

static void write_row(Sweep *sweep, int index) {
    FILE *out = sweep->out;
    const json_t *trial = trial_at(sweep, index), *value = NULL;
    const char *key = NULL, *fault = trial_fault(trial);
    fputs("<tr>", out);
    json_object_foreach(sweep->swept, key, value) {
        write_words(out, "td", setting_text(&sweep->pool, setting_at(sweep, index, key)));
    }
    write_words(out, "td", field_text(trial, "device"));
    for (int i = 0; i < sweep->measures.count; i++)
        fprintf(out, "<td%s>%s</td>",
                measure_at(sweep, index, &sweep->measures.items[i]) == sweep->best[i] ? " class=\"top\"" : "",
                measure_text(trial, &sweep->measures.items[i]).text);
    fprintf(out, "<td class=\"words\"><span class=\"%s\">%s</span> <small>", fault ? "bad" : "",
            fault ? fault : "ok");
    page_text(out, field_text(trial, "message"));
    fputs("</small></td></tr>\n", out);
}

static void write_table(Sweep *sweep) {
    FILE *out = sweep->out;
    const char *key = NULL;
    const json_t *value = NULL;
    fputs(
        "<section class=\"wide\"><h2>Trials<small>the best of each column is green</small></h2>\n<table><tr>",
        out);
    json_object_foreach(sweep->swept, key, value) {
        write_words(out, "th", key);
    }
    write_words(out, "th", "ran on");
    for (int i = 0; i < sweep->measures.count; i++)
        fprintf(out, "<th>%s</th>", sweep->measures.items[i].heading.text);
    fputs("<th class=\"words\">status</th></tr>\n", out);
    for (int i = 0; i < sweep->count; i++)
        write_row(sweep, i);
    fputs("</table></section>\n", out);
}

static void write_body(Sweep *sweep, const char *advice) {
    fprintf(sweep->out, "<p>%s trial%s</p>\n", format_count(sweep->count).text, sweep->count == 1 ? "" : "s");
    page_advice(sweep->out, advice);
    fputs("<div class=\"cards\">\n", sweep->out);
    write_table(sweep);
    fputs("</div><div class=\"cards even\">\n", sweep->out);
    for (int i = 0; i < sweep->measures.count; i++)
        if (!isnan(sweep->best[i]))
            (sweep->x_key ? draw_lines : draw_bars)(sweep, &sweep->measures.items[i]);
    fputs("</div>\n", sweep->out);
}

bool sweep_page_write(const char *path, const char *name, const json_t *trials, const char *advice) {
    Sweep sweep = {.trials = trials,
                   .swept = json_object_get(json_array_get(trials, 0), "settings"),
                   .count = (int)json_array_size(trials)};
    Page page;
    bool ok = plan(&sweep) && page_begin(&page, path, (PageHead){name, "sweep", ""});
    if (ok) {
        sweep.out = page.out;
        write_body(&sweep, advice);
        ok = page_end(&page);
    }
    pool_free(&sweep.pool);
    return ok;
}
