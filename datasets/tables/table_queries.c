#include "datasets/tables/table_queries.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base/notice.h"
#include "core/base/text.h"
#include "datasets/tables/cells.h"
#include "datasets/tables/features.h"
#include "datasets/text/text_queries.h"

typedef struct {
    TextEncoder text;
    Pool pool;
    Table table;
    bool is_open;
    Encoder encoder;
    float *record;
    bool *noted; // by slot: that it has had a gap, or a category which training lacked
} TableReader;

static bool prepare_reader(TableReader *reader, const Columns *known) {
    Table *table = &reader->table;
    reader->record = POOL_NEW(&reader->pool, float, table->slots);
    reader->noted = POOL_NEW(&reader->pool, bool, table->slots);
    if (!reader->record || !reader->noted ||
        !encoder_make(&reader->pool, known, NULL, table->path, &reader->encoder))
        return false;
    for (TableColumn *column = table->columns; column < table->columns + table->width; column++) {
        if (column->role != COLUMN_CATEGORY)
            continue;
        NameIndex *words = pool_copy(&reader->pool, &(NameIndex){&reader->pool}, sizeof *words);
        if (!words || !name_index_add_all(words, &reader->encoder.features[column->slot].column->categories))
            return false;
        column->known_words = words;
    }
    return reader->is_open = true;
}

static void note_new_categories(const TableReader *reader) {
    const Table *table = &reader->table;
    for (const TableColumn *column = table->columns; column < table->columns + table->width; column++)
        if (column->known_words && reader->record[column->slot] < 0 && !reader->noted[column->slot]) {
            reader->noted[column->slot] = true;
            note("%s:%" PRId64
                 ": training had no '%.100s' in the column '%.100s'; such values count as no category",
                 table->path, table->rows.line, table->rows.cells[column - table->columns].text,
                 column->name);
        }
}

// A row added for the day to forecast would otherwise pull the forecast to the mean, unseen.
static void note_gaps(const TableReader *reader) {
    const Table *table = &reader->table;
    for (const TableColumn *column = table->columns; column < table->columns + table->width; column++)
        if (column->role == COLUMN_NUMBER && isnan(reader->record[column->slot]) &&
            !reader->noted[column->slot]) {
            reader->noted[column->slot] = true;
            note("%s:%" PRId64 ": '%.100s' is missing, so the training mean stands in for it; a forecast "
                 "needs no row of its own",
                 table->path, table->rows.line, column->name);
        }
}

// `status` is that of splitting the row.
static bool add_row(TableReader *reader, Queries *queries, RowStatus status) {
    Table *table = &reader->table;
    const TableColumn *id = status == ROW_READ && table->rows.count == table->width ? table->id_column : NULL;
    if (status == ROW_READ)
        status = table_read_record(table, reader->record);
    const char *name = id ? cell_name(&queries->pool, table->rows.cells[id - table->columns].text) : NULL;
    if (id && !name)
        return false;
    if (status != ROW_READ)
        return queries_add(queries, name, false);
    note_new_categories(reader);
    if (queries->window)
        note_gaps(reader);
    encoder_run(&reader->encoder, reader->record, queries_next_input(queries, 0));
    return table->text_column
               ? text_add_query(queries, name, table->rows.cells[table->text_column - table->columns].text)
               : queries_add(queries, name, true);
}

static bool takes_only_text(const Queries *queries) {
    return schema_tokens(queries->known) == 0;
}

static void close_reader(void *state) {
    TableReader *reader = state;
    table_close(&reader->table);
    pool_free(&reader->text.pool);
    pool_free(&reader->pool);
    *reader = (TableReader){0};
}

// A classifier of texts also takes a plain list of them, where the file's name says that it may be one.
static bool may_be_lines(const Queries *queries, const char *path) {
    return takes_only_text(queries) &&
           (fnmatch("*.txt", path, FNM_CASEFOLD) == 0 || fnmatch("*.txt.gz", path, FNM_CASEFOLD) == 0);
}

// In such a list, a line with a comma or the column's name must not make titles of those before it.
static bool is_surely_table(const Table *table) {
    return table->has_header ? table->width > 1 || table->rows.line == 1
                             : table->width > 1 && table->rows.lines_read == 0;
}

static bool read_file(TableReader *reader, Queries *queries, const char *path) {
    close_reader(reader);
    reader->table = (Table){&reader->pool, path, queries->options, &queries->known->table};
    const bool opened = table_open(&reader->table);
    if (may_be_lines(queries, path) &&
        (opened ? !is_surely_table(&reader->table) : error_last()->kind == ERROR_INPUT)) {
        if (!text_read_file(queries, path))
            return false;
        note("%s is no table with the model's column of texts, so each line was taken for a text", path);
        return true;
    }
    if (!opened || !prepare_reader(reader, &queries->known->table))
        return false;
    for (RowStatus status; (status = rows_next(&reader->table.rows)) != ROW_END;)
        if (status == ROW_FAILED || !add_row(reader, queries, status))
            return false;
    return true;
}

static bool read_files(Queries *queries, const char *const *paths, int count) {
    for (int i = 0; i < count; i++)
        if (!read_file(queries->state, queries, paths[i]))
            return false;
    return true;
}

// The first line settles the columns. A bad header spoils every row, but a bad first row only itself.
static bool open_with_line(TableReader *reader, Queries *queries, const char *line) {
    const TableSettings *settings = queries->options;
    const Columns *known = &queries->known->table;
    reader->table = (Table){&reader->pool, "standard input", settings, known};
    if (table_open_line(&reader->table, line, queries->line) && prepare_reader(reader, known))
        return true;
    close_reader(reader);
    bool is_header = settings->header == HEADER_AUTO ? known->has_header : settings->header == HEADER_PRESENT;
    return !is_header && queries_add(queries, NULL, false);
}

static bool read_line(Queries *queries, char *line) {
    TableReader *reader = queries->state;
    Table *table = &reader->table;
    if (takes_only_text(queries))
        return text_read_line(queries, line);
    if (!reader->is_open) {
        if (!line[strspn(line, " \t")] && queries->known->table.has_header)
            return true;
        if (!open_with_line(reader, queries, line))
            return false;
        if (!reader->is_open || table->has_header)
            return true;
    }
    table->rows.lines_read = queries->line - 1;
    if (!rows_give(&table->rows, line, (int64_t)strlen(line), true))
        return false;
    RowStatus status = rows_next_any(&table->rows);
    if (status == ROW_END)
        refuse("standard input:%" PRId64 ": the line is empty", queries->line);
    return add_row(reader, queries, status);
}

const QueryReader table_queries = {read_files, read_line, sizeof(TableReader), close_reader};
