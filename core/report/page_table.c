#include "core/report/page_table.h"

#include <math.h>

#include "core/base/encoding.h"
#include "core/report/chart.h"
#include "core/report/means.h"
#include "core/report/page.h"
#include "core/report/ranking.h"

void page_table_begin(FILE *out, const char *title, const char *remark) {
    fprintf(out, "<div class=\"cards\"><section class=\"wide\"><h2>%s<small>", title);
    page_text(out, remark);
    fputs("</small></h2>\n<table><tr>", out);
}

void page_table_next_row(FILE *out) {
    fputs("</tr>\n<tr>", out);
}

void page_table_end(FILE *out) {
    fputs("</tr></table></section></div>\n", out);
}

// A long word, such as a path, may break anywhere, or it would push other columns out of sight.
static void open_words(FILE *out, const char *element, const char *text, const char *short_style) {
    enum { LONG_TEXT = 24 };
    fprintf(out, "<%s class=\"words\"%s>", element,
            count_characters(text) > LONG_TEXT ? " style=\"min-width:20ch;overflow-wrap:anywhere\""
                                               : short_style);
}

void page_table_words(FILE *out, const char *element, const char *text) {
    open_words(out, element, text, "");
    page_text(out, text);
    fprintf(out, "</%s>", element);
}

void page_table_name(FILE *out, int place, const char *name) {
    open_words(out, "td", name, " style=\"white-space:nowrap\"");
    fputs("<span class=\"legend\" style=\"display:inline\">", out);
    chart_swatch(out, &(Series){.colour = chart_colour(place)});
    fputs("</span>", out);
    page_text(out, name);
    fputs("</td>", out);
}

void page_table_headings(FILE *out, const Measures *measures) {
    for (int i = 0; i < measures->count; i++) {
        fputs("<th>", out);
        page_text(out, measures->items[i].heading.text);
        fputs("</th>", out);
    }
}

void page_table_measures(FILE *out, const json_t *row, const Measures *measures, const double *best) {
    for (int i = 0; i < measures->count; i++)
        fprintf(out, "<td%s>%s</td>",
                ranking_value(row, &measures->items[i]) == best[i] ? " class=\"top\"" : "",
                mean_text(row, &measures->items[i]).text);
}

double *page_table_best(Pool *pool, const json_t *rows, const Measures *measures) {
    double *best = POOL_NEW(pool, double, measures->count + 1);
    for (int i = 0; best && i < measures->count; i++) {
        const Measure *measure = &measures->items[i];
        best[i] = NAN;
        for (size_t row = 0; row < json_array_size(rows); row++)
            best[i] =
                (measure->rises ? fmax : fmin)(best[i], ranking_value(json_array_get(rows, row), measure));
    }
    return best;
}
