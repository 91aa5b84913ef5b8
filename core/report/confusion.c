#include "core/report/confusion.h"

#include <math.h>

#include "core/base/encoding.h"
#include "core/report/page.h"
#include "core/report/worst_cells.h"

enum { FEW_CLASSES = 4, NARROW_CLASSES = 10, TABLE_CLASSES = 20, MAP_CLASSES = 128 };
enum { LISTED = 10, NAME_LENGTH = 18, LISTED_NAME_LENGTH = 40 };

static int64_t count_at(const Confusion *matrix, int actual, int predicted) {
    return matrix->counts[(int64_t)actual * matrix->count + predicted];
}

static int64_t samples_of(const Confusion *matrix, int actual) {
    int64_t sum = 0;
    for (int predicted = 0; predicted < matrix->count; predicted++)
        sum += count_at(matrix, actual, predicted);
    return sum;
}

static ShortText share_text(int64_t part, int64_t whole) {
    return whole > 0 ? format_short("%.1f%%", 100 * (double)part / (double)whole) : (ShortText){"-"};
}

// From 0 to 1. The root keeps rare mistakes visible.
static double strength(int64_t count, int64_t samples) {
    return count > 0 ? sqrt((double)count / (double)samples) : 0;
}

static void begin_section(FILE *out, const char *title, const Confusion *matrix, bool wide) {
    fprintf(out, "<section%s><h2>%s<small>%s</small></h2>\n", wide ? " class=\"wide\"" : "", title,
            matrix->caption);
}

static void write_table(FILE *out, const Confusion *matrix) {
    const double deepest = 70; // percent of the hue; text stays readable on it in both themes
    bool few = matrix->count <= FEW_CLASSES, upright = true;
    for (int i = 0; i < matrix->count; i++)
        upright &= count_characters(matrix->classes[i]) <= (few ? 12 : 3);
    begin_section(out, "Confusion matrix", matrix, matrix->count > NARROW_CLASSES);
    fprintf(out, "<table class=\"matrix%s\"><thead><tr><th>predicted &rarr;<br>actual &darr;</th>",
            few ? " few" : "");
    for (int predicted = 0; predicted < matrix->count; predicted++) {
        fputs(upright ? "<th>" : "<th><span>", out);
        page_short_text(out, matrix->classes[predicted], NAME_LENGTH);
        fputs(upright ? "</th>" : "</span></th>", out);
    }
    fputs("<th>recall</th></tr></thead>\n", out);
    for (int actual = 0; actual < matrix->count; actual++) {
        int64_t samples = samples_of(matrix, actual);
        fputs("<tr><th>", out);
        page_short_text(out, matrix->classes[actual], NAME_LENGTH);
        fputs("</th>", out);
        for (int predicted = 0; predicted < matrix->count; predicted++) {
            int64_t count = count_at(matrix, actual, predicted);
            fprintf(out, "<td class=\"%s\" style=\"--share:%.0f%%\">%s</td>",
                    actual == predicted ? "hit" : "miss", deepest * strength(count, samples),
                    count ? format_count(count).text : "&middot;");
        }
        fprintf(out, "<th>%s</th></tr>\n", share_text(count_at(matrix, actual, actual), samples).text);
    }
    fputs("</table></section>\n", out);
}

// One path for each shade takes a few bytes a cell. The unit is a cell.
static void draw_cells(FILE *out, const Confusion *matrix, bool hits) {
    enum { SHADES = 10 };
    int64_t samples[MAP_CLASSES];
    for (int actual = 0; actual < matrix->count; actual++)
        samples[actual] = samples_of(matrix, actual);
    for (int shade = 1; shade <= SHADES; shade++) {
        fprintf(out, "<path class=\"%s\" opacity=\"%.1f\" d=\"", hits ? "hit" : "miss",
                (double)shade / SHADES);
        for (int actual = 0; actual < matrix->count; actual++)
            for (int predicted = 0; predicted < matrix->count; predicted++)
                if ((actual == predicted) == hits &&
                    (int)ceil(SHADES * strength(count_at(matrix, actual, predicted), samples[actual])) ==
                        shade)
                    fprintf(out, "M%d %dh1v1h-1z", predicted, actual);
        fputs("\"/>\n", out);
    }
}

static void draw_map(FILE *out, const Confusion *matrix) {
    enum { CHARACTER_WIDTH = 6, GUIDE_EVERY = 10 };
    int cell = (int)clamp64(960 / matrix->count, 9, 18), side = cell * matrix->count, longest = 0;
    for (int i = 0; i < matrix->count; i++)
        longest = (int)clamp64(count_characters(matrix->classes[i]), longest, NAME_LENGTH);
    int margin = 8 + CHARACTER_WIDTH * longest, size = margin + side + 1;
    begin_section(out, "Confusion matrix", matrix, true);
    fprintf(out,
            "<p>Rows are actual classes and columns are predictions. Colour shows the share of the row.</p>\n"
            "<svg class=\"heat\" style=\"max-width:%dpx\" viewBox=\"%d %d %d %d\" role=\"img\" "
            "aria-label=\"Confusion matrix\">\n<path class=\"rule\" d=\"M0 %dH%dV0",
            size, -margin, -margin, size, size, side, side);
    for (int at = 0; at < side; at += GUIDE_EVERY * cell)
        fprintf(out, "M0 %dH%dM%d 0V%d", at, side, at, side);
    fprintf(out, "\"/><g transform=\"scale(%d)\">\n", cell);
    draw_cells(out, matrix, true);
    draw_cells(out, matrix, false);
    for (int columns = 0; columns < 2; columns++) {
        fputs(columns ? "</g><g transform=\"rotate(-90)\">" : "</g><g text-anchor=\"end\">", out);
        for (int i = 0; i < matrix->count; i++) {
            fprintf(out, "<text x=\"%d\" y=\"%d\">", columns ? 4 : -4, i * cell + cell / 2 + 3);
            page_short_text(out, matrix->classes[i], NAME_LENGTH);
            fputs("</text>\n", out);
        }
    }
    fputs("</g></svg></section>\n", out);
}

static void write_name_cell(FILE *out, const char *name) {
    fputs("<td class=\"words\">", out);
    page_short_text(out, name, LISTED_NAME_LENGTH);
    fputs("</td>", out);
}

static void list_confusions(FILE *out, const Confusion *matrix) {
    BadCell list[LISTED] = {0};
    for (int actual = 0; actual < matrix->count; actual++)
        for (int predicted = 0; predicted < matrix->count; predicted++)
            if (actual != predicted)
                keep_worst(list, LISTED,
                           (BadCell){(double)count_at(matrix, actual, predicted), actual, predicted});
    begin_section(out, "Commonest confusions", matrix, false);
    if (list->badness == 0) {
        fputs("<p>None: every sample was classed correctly.</p></section>\n", out);
        return;
    }
    fputs("<table><tr><th class=\"words\">actual</th><th class=\"words\">predicted</th><th>count</th>"
          "<th>of the class</th></tr>\n",
          out);
    for (const BadCell *entry = list; entry < list + LISTED && entry->badness > 0; entry++) {
        int64_t count = count_at(matrix, entry->actual, entry->predicted);
        fputs("<tr>", out);
        write_name_cell(out, matrix->classes[entry->actual]);
        write_name_cell(out, matrix->classes[entry->predicted]);
        fprintf(out, "<td>%s</td><td>%s</td></tr>\n", format_count(count).text,
                share_text(count, samples_of(matrix, entry->actual)).text);
    }
    fputs("</table></section>\n", out);
}

static void list_hardest(FILE *out, const Confusion *matrix) {
    BadCell list[LISTED] = {0};
    for (int actual = 0; actual < matrix->count; actual++) {
        int64_t samples = samples_of(matrix, actual);
        if (samples > 0)
            keep_worst(list, LISTED,
                       (BadCell){1 - (double)count_at(matrix, actual, actual) / (double)samples, actual});
    }
    if (list->badness == 0)
        return;
    begin_section(out, "Hardest classes", matrix, false);
    fputs("<table><tr><th class=\"words\">class</th><th>count</th><th>recall</th></tr>\n", out);
    for (const BadCell *entry = list; entry < list + LISTED && entry->badness > 0; entry++) {
        int64_t samples = samples_of(matrix, entry->actual);
        fputs("<tr>", out);
        write_name_cell(out, matrix->classes[entry->actual]);
        fprintf(out, "<td>%s</td><td>%s</td></tr>\n", format_count(samples).text,
                share_text(count_at(matrix, entry->actual, entry->actual), samples).text);
    }
    fputs("</table></section>\n", out);
}

void confusion_write(FILE *out, const Confusion *matrix) {
    if (matrix->count <= TABLE_CLASSES)
        write_table(out, matrix);
    else if (matrix->count <= MAP_CLASSES)
        draw_map(out, matrix);
    if (matrix->count > 2)
        list_confusions(out, matrix);
    if (matrix->count > NARROW_CLASSES)
        list_hardest(out, matrix);
}
