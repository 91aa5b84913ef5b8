#include "core/report/text_table.h"

#include "core/base/encoding.h"
#include "core/report/terminal.h"

static void add_cell(TextTable *table, const char *text, bool is_figure) {
    const TextCell cell = {text ? pool_text(&table->pool, text) : NULL, table->column++, is_figure};
    table->columns = (int)max64(table->columns, table->column);
    table->broken |= !cell.text || !POOL_APPEND(&table->pool, table->cells, table->count, cell);
}

void text_table_words(TextTable *table, const char *text) {
    add_cell(table, text, false);
}

void text_table_figure(TextTable *table, const char *text) {
    add_cell(table, text, true);
}

void text_table_end_row(TextTable *table) {
    table->column = 0;
}

// Spaces wait for the next text, so that no line ends in them.
static void print_cells(FILE *out, const TextTable *table, const int *widths) {
    enum { GAP = 2 };
    bool is_bold = table->has_header && takes_colour(out);
    int spaces = 0;
    fputs(is_bold ? "\x1b[1m" : "", out);
    for (const TextCell *cell = table->cells; cell < table->cells + table->count; cell++) {
        const int spare = widths[cell->column] - count_characters(cell->text);
        spaces += cell->is_figure ? spare : 0;
        if (*cell->text) {
            fprintf(out, "%*s", spaces, "");
            print_on_one_line(out, cell->text);
            spaces = 0;
        }
        spaces += (cell->is_figure ? 0 : spare) + (widths[cell->column] ? GAP : 0);
        if (cell + 1 == table->cells + table->count || cell[1].column == 0) {
            fputs(is_bold ? "\x1b[0m\n" : "\n", out);
            is_bold = false;
            spaces = 0;
        }
    }
}

void text_table_print(TextTable *table, Sink *sink) {
    int *widths = table->broken ? NULL : POOL_NEW(&table->pool, int, table->columns + 1);
    for (int i = 0; widths && i < table->count; i++) {
        const TextCell *cell = &table->cells[i];
        widths[cell->column] = (int)max64(widths[cell->column], count_characters(cell->text));
    }
    if (widths && table->count)
        print_cells(sink->stream, table, widths);
    sink->broken |= !widths;
    pool_free(&table->pool);
}
