#include "core/report/chart.h"

#include <math.h>
#include <string.h>

#include "core/report/page.h"

// The plot's place in the SVG's own units, which are about pixels.
typedef struct {
    FILE *out;
    Axis x, y;
    int left, right, top, bottom;
} Plot;

static double plot_x(const Plot *plot, double value) {
    return plot->left + axis_place(&plot->x, value) * (plot->right - plot->left);
}

static double plot_y(const Plot *plot, double value) {
    return plot->bottom - axis_place(&plot->y, value) * (plot->bottom - plot->top);
}

// False where there is nothing to draw.
static bool fit_axes(Plot *plot, const LineChart *chart) {
    enum { CHARACTER_WIDTH = 7, FEW_POINTS = 8 };
    Extent x = {0}, y = {0};
    for (const Series *series = chart->series; series < chart->series + chart->count; series++)
        for (int i = 0; i < series->count; i++) {
            extent_add(&x, series->points[i].x);
            extent_add(&y, series->points[i].low);
            extent_add(&y, series->points[i].high);
        }
    plot->x = axis_fit(x, chart->x_scale);
    plot->y = axis_fit(y, chart->y_scale);
    if (chart->ticks_at_points && chart->series->count <= FEW_POINTS) {
        plot->x.tick_count = chart->series->count;
        for (int i = 0; i < plot->x.tick_count; i++)
            plot->x.ticks[i] = chart->series->points[i].x;
    }
    for (int i = 0; i < plot->y.tick_count; i++) {
        int length = (int)strlen(axis_label(&plot->y, plot->y.ticks[i]).text);
        plot->left = (int)max64(plot->left, 8 + CHARACTER_WIDTH * length);
    }
    return x.count && y.count;
}

static void draw_axes(const Plot *plot, const char *x_label) {
    FILE *out = plot->out;
    fprintf(out, "<path class=\"rule\" d=\"M%d %dV%dH%d", plot->left, plot->top, plot->bottom, plot->right);
    for (int i = 0; i < plot->y.tick_count; i++)
        fprintf(out, "M%d %.1fH%d", plot->left, plot_y(plot, plot->y.ticks[i]), plot->right);
    for (int i = 0; i < plot->x.tick_count; i++)
        fprintf(out, "M%.1f %dv5", plot_x(plot, plot->x.ticks[i]), plot->bottom);
    fputs("\"/><g text-anchor=\"end\">", out);
    for (int i = 0; i < plot->y.tick_count; i++)
        fprintf(out, "<text x=\"%d\" y=\"%.1f\">%s</text>", plot->left - 6,
                plot_y(plot, plot->y.ticks[i]) + 4, axis_label(&plot->y, plot->y.ticks[i]).text);
    fputs("</g><g text-anchor=\"middle\">", out);
    for (int i = 0; i < plot->x.tick_count; i++)
        fprintf(out, "<text x=\"%.1f\" y=\"%d\">%s</text>", plot_x(plot, plot->x.ticks[i]), plot->bottom + 17,
                axis_label(&plot->x, plot->x.ticks[i]).text);
    fprintf(out, "<text x=\"%d\" y=\"%d\">", (plot->left + plot->right) / 2, plot->bottom + 32);
    page_text(out, x_label);
    fputs("</text></g>\n", out);
}

static void draw_band(const Plot *plot, const Series *series) {
    bool spread = false;
    for (int i = 0; i < series->count; i++)
        spread |= series->points[i].low < series->points[i].high;
    if (!spread)
        return;
    fputs("<polygon class=\"band\" points=\"", plot->out);
    for (int i = 0; i < 2 * series->count; i++) { // out along the highs, and back along the lows
        const Point *point = &series->points[i < series->count ? i : 2 * series->count - 1 - i];
        if (point_is_finite(point))
            fprintf(plot->out, "%.1f,%.1f ", plot_x(plot, point->x),
                    plot_y(plot, i < series->count ? point->high : point->low));
    }
    fputs("\"/>", plot->out);
}

static void open_coloured(FILE *out, const char *element, const Series *series) {
    if (series->colour == CHART_GREY)
        fprintf(out, "<%s class=\"faint\" style=\"color:var(--dim);opacity:.35\">", element);
    else
        fprintf(out, "<%s class=\"c%d%s\">", element, series->colour, series->faint ? " faint" : "");
}

void chart_swatch(FILE *out, const Series *series) {
    open_coloured(out, "i", series);
    fputs("</i>", out);
}

static void draw_series(const Plot *plot, const Series *series) {
    enum { MOST_DOTS = 30 };
    FILE *out = plot->out;
    const Point *points = series->points;
    open_coloured(out, "g", series);
    if (series->hint) {
        fputs("<title>", out);
        page_text(out, series->hint);
        fputs("</title>", out);
    }
    draw_band(plot, series);
    fprintf(out, "<path class=\"%s\" d=\"", series->marks == MARKS_GUIDE ? "mark" : "line");
    for (int i = 0; series->marks != MARKS_DOTS && i < series->count; i++)
        if (point_is_finite(&points[i]))
            fprintf(out, "%c%.1f %.1f", i && point_is_finite(&points[i - 1]) ? 'L' : 'M',
                    plot_x(plot, points[i].x), plot_y(plot, points[i].y));
    fputs("\"/><path class=\"dots\" d=\"", out);
    for (int i = 0; i < series->count; i++) {
        bool joined = (i && point_is_finite(&points[i - 1])) ||
                      (i + 1 < series->count && point_is_finite(&points[i + 1]));
        if (point_is_finite(&points[i]) &&
            (series->marks == MARKS_DOTS || (!series->marks && (series->count <= MOST_DOTS || !joined))))
            fprintf(out, "M%.1f %.1fh0", plot_x(plot, points[i].x), plot_y(plot, points[i].y));
    }
    fputs("\"/></g>\n", out);
}

static void draw_mark(const Plot *plot, const LineChart *chart) {
    double x = plot_x(plot, chart->mark);
    bool leftward = x > (plot->left + plot->right) / 2.0;
    fprintf(plot->out, "<path class=\"mark\" d=\"M%.1f 2V%d\"/><text x=\"%.1f\" y=\"10\" text-anchor=\"%s\">",
            x, plot->bottom, leftward ? x - 5 : x + 5, leftward ? "end" : "start");
    page_text(plot->out, chart->mark_label);
    fputs("</text>", plot->out);
}

static void write_legend(FILE *out, const LineChart *chart) {
    fputs("<div class=\"legend\">", out);
    for (const Series *series = chart->series; series < chart->series + chart->count; series++)
        if (series->label && series->count) {
            fputs("<small>", out);
            chart_swatch(out, series);
            page_text(out, series->label);
            fputs("</small>", out);
        }
    fputs("</div>\n", out);
}

void chart_lines(FILE *out, const LineChart *chart) {
    int width = chart->wide ? 1080 : 520, height = chart->wide ? 360 : 220;
    Plot plot = {out, .left = 44, .right = width - 14, .top = 14, .bottom = height - 36};
    bool any = fit_axes(&plot, chart);
    fprintf(out, "<section%s><h2>", chart->wide ? " class=\"wide\"" : "");
    page_text(out, chart->title);
    if (chart->caption)
        fprintf(out, "<small>%s</small>", chart->caption);
    fprintf(out, "%s</h2>\n", plot.y.scale == SCALE_LOG ? "<small>log scale</small>" : "");
    if (!any) {
        fputs("<p>No values to show.</p></section>\n", out);
        return;
    }
    write_legend(out, chart);
    fprintf(out, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"", width, height);
    page_text(out, chart->title);
    fputs("\">\n", out);
    draw_axes(&plot, chart->x_label);
    if (chart->mark_label)
        draw_mark(&plot, chart);
    for (int in_front = 0; in_front < 2; in_front++)
        for (const Series *series = chart->series; series < chart->series + chart->count; series++)
            if (series->count && series->marks != MARKS_NONE && (series->colour != CHART_GREY) == in_front)
                draw_series(&plot, series);
    fputs("</svg></section>\n", out);
}

void chart_bars(FILE *out, const char *title, const Bar *bars, int count) {
    double longest = 0;
    for (int i = 0; i < count; i++)
        longest = fmax(longest, bars[i].value);
    fprintf(out, "<section><h2>%s</h2><table class=\"bars\">\n", title);
    for (const Bar *bar = bars; bar < bars + count; bar++) {
        fputs("<tr><td class=\"words\">", out);
        page_text(out, bar->label);
        fputs("</td><td class=\"bar\">", out);
        if (bar->value > 0)
            fprintf(out, "<i class=\"c%d\" style=\"width:%.1f%%\"></i>", bar->colour,
                    100 * (bar->value / longest));
        fputs("</td><td>", out);
        page_text(out, bar->figure.text);
        fputs("</td></tr>\n", out);
    }
    fputs("</table></section>\n", out);
}
