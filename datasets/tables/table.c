#include "datasets/tables/table.h"

#include <string.h>

static bool add_names(Pool *pool, Names *to, const Names *from) {
    for (int i = 0; i < from->count; i++)
        if (!POOL_APPEND(pool, to->names, to->count, from->names[i]))
            return false;
    return true;
}

static bool gather_hints(Pool *pool, const Table *table, DialectHints *hints) {
    const TableSettings *settings = table->settings;
    const Columns *known = table->known;
    *hints = (DialectHints){settings->separator, settings->header};
    if (!known)
        return add_names(pool, &hints->names, &settings->target) &&
               add_names(pool, &hints->names, &settings->ignore) &&
               add_names(pool, &hints->names, &settings->categorical) &&
               (!settings->id || POOL_APPEND(pool, hints->names.names, hints->names.count, settings->id));
    if (known->has_header && hints->header == HEADER_AUTO)
        hints->header = HEADER_PRESENT;
    for (const Column *column = known->columns; known->has_header && column < known->columns + known->count;
         column++)
        if (column_is_input(column->role) &&
            !POOL_APPEND(pool, hints->names.names, hints->names.count, column->name))
            return false;
    return true;
}

// Settles everything from the text that is waiting, and moves past the header.
static bool begin(Table *table) {
    Pool pool = {0};
    DialectHints hints;
    Dialect dialect = {0};
    bool ok = gather_hints(&pool, table, &hints) && dialect_find(&pool, &table->rows, &hints, &dialect) &&
              table_assign_roles(table, &dialect);
    if (ok) {
        table_study_numbers(table, &dialect);
        rows_set_separator(&table->rows, dialect.separator);
    }
    for (int i = 0; ok && i < dialect.rows_before; i++)
        ok = rows_next(&table->rows) == ROW_READ;
    dialect_free(&dialect);
    pool_free(&pool);
    return ok;
}

static int count_lines(const Rows *rows, int enough) {
    int lines = 0;
    for (int64_t i = 1; i < rows->end && lines < enough; i++)
        lines += (rows->text[i] == '\n' || rows->text[i] == '\r') && rows->text[i - 1] != '\n' &&
                 rows->text[i - 1] != '\r';
    return lines;
}

bool table_open(Table *table) {
    enum { SMALLEST_SAMPLE = 128 << 10, LARGEST_SAMPLE = 32 << 20, ENOUGH_LINES = 12 };
    table->stream = POOL_NEW(table->pool, TextStream, 1);
    table->rows = (Rows){table->path, table->stream};
    if (!table->stream || !text_stream_open(table->stream, table->path))
        return false;
    for (int64_t bytes = SMALLEST_SAMPLE; !table->rows.ended && bytes <= LARGEST_SAMPLE &&
                                          count_lines(&table->rows, ENOUGH_LINES) < ENOUGH_LINES;
         bytes *= 4)
        if (!rows_fill(&table->rows, bytes))
            return false;
    return begin(table);
}

bool table_open_line(Table *table, const char *line) {
    table->rows = (Rows){table->path};
    return rows_give(&table->rows, line, (int64_t)strlen(line), true) && begin(table);
}

void table_close(Table *table) {
    if (table->stream)
        text_stream_close(table->stream);
    rows_free(&table->rows);
}
