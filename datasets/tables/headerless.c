#include "datasets/tables/headerless.h"

#include <string.h>

#include "datasets/tables/cells.h"

typedef enum { LAYOUT_WHOLE, LAYOUT_NO_WEIGHTS, LAYOUT_NO_TARGETS, LAYOUT_COUNT } Layout;

static bool is_in(Layout layout, const Column *column) {
    return !(column->role == COLUMN_WEIGHT && layout >= LAYOUT_NO_WEIGHTS) &&
           !(column->role == COLUMN_TARGET && layout == LAYOUT_NO_TARGETS);
}

static bool is_blank(const Dialect *dialect, int column) {
    for (const SampleRow *row = dialect->rows; row < dialect->rows + dialect->row_count; row++)
        if (column < row->count && row->cells[column].length)
            return false;
    return true;
}

static bool is_category_of(const Column *column, const char *text) {
    for (int i = 0; i < column->categories.count; i++)
        if (strcmp(column->categories.names[i], text) == 0)
            return true;
    return false;
}

// The first rows' cells that the training column would not have had.
static int count_misfits(const Dialect *dialect, int place, const Column *column) {
    enum { ENOUGH_ROWS = 20 };
    int misfits = 0;
    for (const SampleRow *row = dialect->rows; row < dialect->rows + min64(dialect->row_count, ENOUGH_ROWS);
         row++) {
        const char *text = place < row->count ? row->cells[place].text : "";
        if (!cell_is_missing(text))
            misfits += column->role == COLUMN_NUMBER
                           ? !column->unit && !cell_is_number(text)
                           : column->role == COLUMN_CATEGORY && !is_category_of(column, text);
    }
    return misfits;
}

typedef struct {
    bool fits;
    int misfits;
    int lacking;     // columns at its end, which were ignored
    uint64_t inputs; // a hash of their places
} Fit;

static Fit try_layout(const Table *table, const Dialect *dialect, Layout layout) {
    const Columns *known = table->how.known;
    Fit fit = {.fits = layout < LAYOUT_NO_TARGETS || !table->how.requests};
    int place = 0;
    for (const Column *column = known->columns; column < known->columns + known->count; column++) {
        if (!is_in(layout, column))
            continue;
        if (place >= table->width)
            fit.fits &= column->role == COLUMN_IGNORED;
        else if (column->is_blank)
            fit.fits &= is_blank(dialect, place);
        else
            fit.misfits += count_misfits(dialect, place, column);
        fit.lacking += place >= table->width && !column->is_blank;
        fit.inputs = column_is_input(column->role) ? 1000003 * fit.inputs + (uint64_t)place : fit.inputs;
        place++;
    }
    for (; fit.fits && place < table->width; place++)
        fit.fits = is_blank(dialect, place);
    return fit;
}

static bool refuse_width(const Table *table) {
    const Columns *known = table->how.known;
    int without_targets = 0;
    for (int i = 0; i < known->count; i++)
        without_targets += is_in(LAYOUT_NO_TARGETS, &known->columns[i]);
    refuse("%s has %d columns and no header, but the training table has %d", table->path, table->width,
           known->count);
    if (!table->how.requests)
        error_append(", or %d without its target", without_targets);
    return false;
}

bool headerless_name_columns(Table *table, const Dialect *dialect) {
    const Columns *known = table->how.known;
    Layout best = LAYOUT_COUNT;
    Fit fits[LAYOUT_COUNT];
    for (Layout layout = 0; layout < LAYOUT_COUNT; layout++) {
        fits[layout] = try_layout(table, dialect, layout);
        best = fits[layout].fits && (best == LAYOUT_COUNT || fits[layout].misfits < fits[best].misfits)
                   ? layout
                   : best;
    }
    if (best == LAYOUT_COUNT)
        return refuse_width(table);
    // A last column that is empty may be a trailing separator, or missing values in a table that is whole.
    const bool is_whole = best == LAYOUT_WHOLE && !fits[best].lacking && dialect->row_count == 1;
    for (Layout other = best + 1; other < LAYOUT_COUNT && !is_whole; other++)
        if (fits[other].fits && fits[other].misfits == fits[best].misfits &&
            fits[other].inputs != fits[best].inputs)
            return refuse("%s has no header, and its %d columns could be the training table's with its "
                          "target or without; give it all %d columns, with anything in the target's",
                          table->path, table->width, known->count);
    for (int i = 0, place = 0; i < known->count && place < table->width; i++)
        if (is_in(best, &known->columns[i]))
            table->columns[place++].name = known->columns[i].name;
    return true;
}
