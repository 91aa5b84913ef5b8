#include "datasets/tables/table.h"

#include <ctype.h>
#include <string.h>

static bool add_names(Pool *pool, Names *to, const Names *from) {
    for (int i = 0; i < from->count; i++)
        if (!POOL_APPEND(pool, to->names, to->count, from->names[i]))
            return false;
    return true;
}

// `name` may be NULL.
static bool add_name(Pool *pool, Names *to, const char *name) {
    return !name || POOL_APPEND(pool, to->names, to->count, name);
}

static bool gather_hints(Pool *pool, const Table *table, DialectHints *hints) {
    const TableSettings *settings = table->settings;
    const Columns *known = table->known;
    *hints = (DialectHints){settings->separator, settings->header};
    for (int i = 0; !known && i < table->requests->count; i++)
        if (!add_names(pool, &hints->names, &table->requests->items[i].names))
            return false;
    if (!known)
        return add_names(pool, &hints->names, &settings->ignore) &&
               add_names(pool, &hints->names, &settings->categorical) &&
               add_name(pool, &hints->names, settings->text) && add_name(pool, &hints->names, settings->id) &&
               add_name(pool, &hints->names, settings->weight);
    hints->header_unlikely = !known->has_header;
    if (!known->has_header)
        return true;
    if (hints->header == HEADER_AUTO)
        hints->header = HEADER_PRESENT;
    for (const Column *column = known->columns; column < known->columns + known->count; column++)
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

// An estimate, since the separator is not known yet. A quote after a letter or digit opens nothing.
static int count_rows(const Rows *rows, int enough) {
    int count = 0;
    bool quoted = false;
    for (const char *at = rows->text; at < rows->text + rows->end && count < enough; at++) {
        char before = (char)(at > rows->text ? at[-1] : '\n');
        if (*at == '"')
            quoted = !quoted && !isalnum((unsigned char)before);
        count += !quoted && (*at == '\n' || *at == '\r') && before != '\n' && before != '\r';
    }
    return count;
}

bool table_open(Table *table) {
    enum { SMALLEST_SAMPLE = 128 << 10, LARGEST_SAMPLE = 32 << 20, ENOUGH_ROWS = 12 };
    table->file = POOL_NEW(table->pool, TextFile, 1);
    table->rows = (Rows){table->path, table->file};
    if (!table->file || !text_file_open(table->file, table->path))
        return false;
    for (int64_t bytes = SMALLEST_SAMPLE; bytes <= LARGEST_SAMPLE; bytes *= 4) {
        if (!rows_fill(&table->rows, bytes))
            return false;
        if (table->rows.ended || count_rows(&table->rows, ENOUGH_ROWS) == ENOUGH_ROWS)
            break;
    }
    return begin(table);
}

bool table_open_line(Table *table, const char *line, int64_t number) {
    table->rows = (Rows){table->path, .lines_read = number - 1};
    return rows_give(&table->rows, line, (int64_t)strlen(line), true) && begin(table);
}

void table_close(Table *table) {
    if (table->file)
        text_file_close(table->file);
    rows_free(&table->rows);
}
