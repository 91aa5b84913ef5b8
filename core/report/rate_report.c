#include "core/report/rate_report.h"

#include <math.h>
#include <string.h>

#include "core/base/pool.h"
#include "core/report/chart.h"
#include "core/report/page.h"

enum { ROWS = 16, COLUMNS = 64, LABEL_WIDTH = 10 };

typedef struct {
    const json_t *rates, *losses;
    int count, lowest; // `lowest` is -1 where no loss is finite
    double ceiling, suggested;
} Ramp;

static double number_in(const json_t *array, int index) {
    const json_t *value = json_array_get(array, (size_t)index);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

// A loss that explodes would flatten the fall, which is the part to read, so the plot has a ceiling.
static Ramp ramp_of(const json_t *fields) {
    Ramp ramp = {json_object_get(fields, "rates"), json_object_get(fields, "losses"), .lowest = -1,
                 .suggested = json_real_at(fields, "suggested_lr")};
    ramp.count = (int)json_array_size(ramp.rates);
    double low = INFINITY, high = -INFINITY;
    for (int i = 0; i < ramp.count; i++)
        if (number_in(ramp.losses, i) < low) {
            low = number_in(ramp.losses, i);
            ramp.lowest = i;
        }
    for (int i = 0; i <= ramp.lowest; i++)
        high = fmax(high, number_in(ramp.losses, i));
    ramp.ceiling = high + fmax(0.3 * (high - low), 0.1 * fabs(high));
    return ramp;
}

// The line rises to the ceiling, and breaks off there.
static Point ramp_point(const Ramp *ramp, int index) {
    double rate = number_in(ramp->rates, index), loss = number_in(ramp->losses, index);
    if (loss > ramp->ceiling)
        loss = number_in(ramp->losses, index - 1) <= ramp->ceiling ? ramp->ceiling : NAN;
    return (Point){rate > 0 ? rate : NAN, loss, loss, loss};
}

static ShortText rate_text(const char *before, double rate) {
    return rate > 0 ? format_short("%s%.3g", before, rate) : (ShortText){"none"};
}

typedef struct {
    Axis x, y;
    char cells[ROWS][COLUMNS];
} Canvas;

static int column_of(const Canvas *canvas, double rate) {
    return (int)lround(axis_place(&canvas->x, rate) * (COLUMNS - 1));
}

static int row_of(const Canvas *canvas, double loss) {
    return (int)lround((1 - axis_place(&canvas->y, loss)) * (ROWS - 1));
}

static void draw_line(Canvas *canvas, Point from, Point to) {
    int column = column_of(canvas, from.x), row = row_of(canvas, from.y);
    int across = column_of(canvas, to.x) - column, down = row_of(canvas, to.y) - row;
    double steps = fmax(fmax(fabs((double)across), fabs((double)down)), 1);
    for (int i = 0; i <= steps; i++)
        canvas->cells[row + lround(down * i / steps)][column + lround(across * i / steps)] = '*';
}

static void draw_ramp(Canvas *canvas, const Ramp *ramp) {
    Extent x = {0}, y = {0};
    for (int i = 0; i < ramp->count; i++) {
        extent_add(&x, ramp_point(ramp, i).x);
        extent_add(&y, ramp_point(ramp, i).y);
    }
    extent_add(&x, ramp->suggested);
    canvas->x = axis_fit(x, SCALE_LOG);
    canvas->y = axis_fit(y, SCALE_AUTO);
    memset(canvas->cells, ' ', sizeof canvas->cells);
    for (int row = 0; ramp->suggested > 0 && row < ROWS; row++)
        canvas->cells[row][column_of(canvas, ramp->suggested)] = ':';
    for (int i = 0; i < ramp->count; i++) {
        Point point = ramp_point(ramp, i), before = ramp_point(ramp, i - 1);
        if (point_is_finite(&point))
            draw_line(canvas, point_is_finite(&before) ? before : point, point);
    }
}

static void print_rows(FILE *out, const Canvas *canvas) {
    for (int row = 0; row < ROWS; row++) {
        ShortText label = {""};
        for (int i = 0; i < canvas->y.tick_count; i++)
            if (row_of(canvas, canvas->y.ticks[i]) == row)
                label = axis_label(&canvas->y, canvas->y.ticks[i]);
        if (strlen(label.text) > LABEL_WIDTH)
            *label.text = '\0';
        int length = COLUMNS;
        while (length > 0 && canvas->cells[row][length - 1] == ' ')
            length--;
        fprintf(out, "%*s %c%.*s\n", LABEL_WIDTH, label.text, *label.text ? '+' : '|', length,
                canvas->cells[row]);
    }
}

static void print_rates(FILE *out, const Canvas *canvas, double suggested) {
    enum { LEFT = LABEL_WIDTH + 2, WIDTH = 80 };
    char rule[COLUMNS];
    memset(rule, '-', sizeof rule);
    for (int i = 0; i < canvas->x.tick_count; i++)
        rule[column_of(canvas, canvas->x.ticks[i])] = '+';
    fprintf(out, "%*s%.*s\n", LEFT, "+", COLUMNS, rule);
    for (int i = 0, used = 0; i < canvas->x.tick_count; i++) {
        ShortText label = axis_label(&canvas->x, canvas->x.ticks[i]);
        int length = (int)strlen(label.text),
            end = LEFT + column_of(canvas, canvas->x.ticks[i]) + length / 2 + 1;
        if (end - length > used && end <= WIDTH)
            used += fprintf(out, "%*s", end - used, label.text);
    }
    fputc('\n', out);
    if (!(suggested > 0))
        return;
    int column = LEFT + column_of(canvas, suggested);
    if (column < WIDTH / 2)
        fprintf(out, "%*s^ %s\n", column, "", rate_text("suggested ", suggested).text);
    else
        fprintf(out, "%*s ^\n", column - 1, rate_text("suggested ", suggested).text);
}

void rate_plot_print(FILE *out, const json_t *fields) {
    Ramp ramp = ramp_of(fields);
    if (ramp.lowest < 0) {
        fputs("no loss was finite, so there is nothing to plot\n", out);
        return;
    }
    Canvas canvas;
    draw_ramp(&canvas, &ramp);
    fprintf(out, "%*s  against the learning rate%s\n", LABEL_WIDTH, "loss",
            json_flag_at(fields, "diverged") ? ", until it diverged" : "");
    print_rows(out, &canvas);
    print_rates(out, &canvas, ramp.suggested);
}

static void write_tiles(FILE *out, const Ramp *ramp, bool diverged) {
    fputs("<p>The rate rises with each step. A good one lies where the loss falls fast, well before its "
          "lowest point.</p>\n<div class=\"tiles\">\n",
          out);
    page_tile(out, "Suggested rate", rate_text("", ramp->suggested).text,
              ramp->suggested > 0 ? rate_text("optimizer.lr=", ramp->suggested).text : "");
    if (ramp->lowest >= 0)
        page_tile(out, "Lowest loss", format_figure(number_in(ramp->losses, ramp->lowest)).text,
                  rate_text("at a rate of ", number_in(ramp->rates, ramp->lowest)).text);
    page_tile(out, diverged ? "Diverged at" : "Highest rate tried",
              rate_text("", number_in(ramp->rates, ramp->count - 1)).text,
              diverged ? "where the ramp stopped" : "without diverging");
    fputs("</div>\n", out);
}

bool rate_page_write(const char *path, const char *name, const json_t *fields) {
    Pool pool = {0};
    Page page;
    Ramp ramp = ramp_of(fields);
    Point *points = POOL_NEW(&pool, Point, ramp.count);
    bool ok = points && page_begin(&page, path, (PageHead){name, "learning rate search", ""});
    if (ok) {
        for (int i = 0; i < ramp.count; i++)
            points[i] = ramp_point(&ramp, i);
        ShortText mark = rate_text("suggested ", ramp.suggested);
        write_tiles(page.out, &ramp, json_flag_at(fields, "diverged"));
        fputs("<div class=\"cards\">\n", page.out);
        chart_lines(page.out, &(LineChart){.title = "Smoothed loss",
                                           .x_label = "learning rate",
                                           .x_scale = SCALE_LOG,
                                           .y_scale = SCALE_AUTO,
                                           .series = &(Series){.points = points, .count = ramp.count},
                                           .count = 1,
                                           .mark_label = ramp.suggested > 0 ? mark.text : NULL,
                                           .mark = ramp.suggested,
                                           .wide = true});
        fputs("</div>\n", page.out);
        ok = page_finish(&page, true);
    }
    pool_free(&pool);
    return ok;
}
