#include "datasets/tables/table_queries.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base/notice.h"
#include "core/base/text.h"
#include "datasets/tables/calendar.h"
#include "datasets/tables/cells.h"
#include "datasets/tables/features.h"
#include "datasets/tables/forecasts.h"
#include "datasets/tables/json_lines.h"
#include "datasets/tables/numbers.h"
#include "datasets/tables/reader.h"
#include "datasets/tables/record.h"
#include "datasets/text/text_queries.h"

typedef struct {
    TextEncoder text;
    Pool pool;
    Table table;
    Scratch converted;
    bool is_open, reads_json;
    Encoder encoder;
    float *record;
    bool *noted; // by slot: that it has had a gap, or a category which training lacked
    bool holds_rows;
    HeldRows held;
    Moment moment;             // of the latest row of a series
    double date, longest_step; // on standard input
    bool has_noted_jump;
} TableReader;

static bool prepare_reader(TableReader *reader, const Columns *known) {
    Table *table = &reader->table;
    const Column **by_slot = POOL_NEW(&reader->pool, const Column *, table->slots);
    reader->record = POOL_NEW(&reader->pool, float, table->slots);
    reader->noted = POOL_NEW(&reader->pool, bool, table->slots);
    if (!by_slot || !reader->record || !reader->noted ||
        !encoder_make(&reader->pool, known, NULL, table->path, &reader->encoder))
        return false;
    for (int i = 0; i < reader->encoder.count; i++)
        by_slot[reader->encoder.features[i].slot] = reader->encoder.features[i].column;
    for (TableColumn *column = table->columns; column < table->columns + table->width; column++) {
        if (column->role != COLUMN_CATEGORY)
            continue;
        column->known_words =
            pool_copy(&reader->pool, &(NameIndex){.pool = &reader->pool}, sizeof(NameIndex));
        if (!column->known_words ||
            !name_index_add_all(column->known_words, &by_slot[column->slot]->categories))
            return false;
    }
    reader->held.timeline = calendar_timeline(table);
    reader->holds_rows = table->file && (table->calendar.time || table->group_count);
    reader->is_open = true;
    return true;
}

static void note_new_categories(const TableReader *reader) {
    const Table *table = &reader->table;
    for (const TableColumn *column = table->columns; column < table->columns + table->width; column++)
        if (column->known_words && reader->record[column->slot] < 0 && !reader->noted[column->slot]) {
            reader->noted[column->slot] = true;
            note("%s:%" PRId64
                 ": training had %s '%.100s' in the column '%.100s'; such values count as no category",
                 table->path, table->rows.line, columns_are_numbered(table->how.known) ? "few or no" : "no",
                 table->rows.cells[column - table->columns].text, column->name);
        }
}

// A row added for the day to forecast would otherwise pull the forecast to the mean, unseen.
static void note_gaps(const TableReader *reader) {
    const Table *table = &reader->table;
    for (const TableColumn *column = table->columns; column < table->columns + table->width; column++)
        if (column->role == COLUMN_NUMBER && isnan(reader->record[column->slot]) &&
            !reader->noted[column->slot]) {
            reader->noted[column->slot] = true;
            note("%s:%" PRId64 ": '%.100s' is missing, so the training mean stands in for it. If you added "
                 "this row for the time to forecast, remove it: forecasts are for the rows after the last",
                 table->path, table->rows.line, column->name);
        }
}

// A stream has no rhythm to go by but its own past, which is too little to withhold answers on.
static void note_jump(TableReader *reader, const Queries *queries) {
    const Table *table = &reader->table;
    const double date = table->calendar.time ? reader->moment.time : calendar_guess_date(table),
                 step = queries->held ? date - reader->date : 0;
    if (!reader->has_noted_jump &&
        (step < 0 || (reader->longest_step > 0 && step > 5 * reader->longest_step))) {
        reader->has_noted_jump = true;
        note("%s:%" PRId64
             ": the time %s, and windows reach across that; send one series, oldest first and without "
             "gaps, or set data.time=none",
             table->path, table->rows.line, step < 0 ? "goes back" : "jumps ahead");
    }
    reader->date = date;
    reader->longest_step = fmax(reader->longest_step, step);
}

// Lines are answered as they come, so one that does not go on from the last starts a new window.
static RowStatus place_row(TableReader *reader, Queries *queries) {
    const Moment before = reader->moment;
    const RowStatus status = calendar_read_moment(&reader->table, &reader->moment);
    if (reader->moment.group != before.group || reader->moment.time < before.time)
        queries->held = 0;
    const Table *table = &reader->table;
    if (table->calendar.is_wanted && !table->file && table->rows.count == table->width)
        note_jump(reader, queries);
    return status;
}

static bool add_record(TableReader *reader, Queries *queries, const char *name, bool read, const char *text) {
    if (read)
        encoder_run(&reader->encoder, reader->record, queries_next_input(queries, 0));
    if (reader->holds_rows)
        return held_rows_add(&reader->held, queries, name, read, reader->moment);
    return read && reader->table.text_column ? text_add_query(queries, name, text)
                                             : queries_add(queries, name, read);
}

// `status` is that of splitting the row.
static bool add_row(TableReader *reader, Queries *queries, RowStatus status) {
    Table *table = &reader->table;
    const bool is_whole = status == ROW_READ && table->rows.count == table->width;
    const char *name = is_whole && table->id_column
                           ? cell_name(&queries->pool, table_cell(table, table->id_column)->text)
                           : NULL;
    if (is_whole && table->id_column && !name)
        return false;
    if (status == ROW_READ && queries->window)
        status = place_row(reader, queries);
    if (status == ROW_READ)
        status = record_read(table, reader->record);
    if (status == ROW_READ)
        note_new_categories(reader);
    if (status == ROW_READ && queries->window)
        note_gaps(reader);
    return add_record(reader, queries, name, status == ROW_READ,
                      is_whole && table->text_column ? table_cell(table, table->text_column)->text : "");
}

// Those before the row in hand. Every value of theirs is missing, and where rows have times they have no
// place.
static bool add_empty_rows(TableReader *reader, Queries *queries) {
    const Table *table = &reader->table;
    for (int i = 0; table->empty_rows && i < table->slots; i++)
        reader->record[i] = NAN;
    for (int64_t i = 0; i < table->empty_rows && !table->calendar.time; i++)
        if (!add_record(reader, queries, table->id_column ? "" : NULL, true, ""))
            return false;
    return true;
}

static bool takes_only_text(const Queries *queries) {
    return schema_tokens(queries->known) == 0;
}

static void close_reader(void *state) {
    TableReader *reader = state;
    table_close(&reader->table);
    scratch_close(&reader->converted);
    held_rows_free(&reader->held);
    text_codec_close(&reader->text.codec);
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
    return table->header ? table->width > 1 || table->rows.line == 1
                         : table->width > 1 && table->rows.lines_read == 0;
}

static Table table_for(TableReader *reader, const Queries *queries, const char *path) {
    const Columns *known = &queries->known->table;
    return (Table){.pool = &reader->pool,
                   .how = {.origin = {.name = path, .encoding = queries->encoding},
                           .settings = queries->options,
                           .known = known,
                           .series = queries->series,
                           .is_former = known->is_former,
                           .converted = &reader->converted}};
}

// Spreadsheets leave empty rows at the end, so those get no answer.
static bool read_rows(TableReader *reader, Queries *queries) {
    Table *table = &reader->table;
    int64_t empty_rows = 0;
    for (RowStatus status; (status = table_next_row(table)) != ROW_END; empty_rows += table->empty_rows)
        if (status == ROW_FAILED || !add_empty_rows(reader, queries) || !add_row(reader, queries, status))
            return false;
    if (empty_rows && !table->calendar.time)
        note("%s: %s empty row%s answered as if every value were missing", table->path,
             format_count(empty_rows).text, empty_rows == 1 ? " was" : "s were");
    if (table->empty_rows && table->width > 1)
        note("%s ends in %s row%s of empty cells, which got no answer", table->path,
             format_count(table->empty_rows).text, plural(table->empty_rows));
    return numbers_check_guesses(table) && (!reader->holds_rows || held_rows_answer(&reader->held, queries));
}

static bool read_file(TableReader *reader, Queries *queries, const char *path) {
    close_reader(reader);
    reader->table = table_for(reader, queries, path);
    const bool opened = table_open(&reader->table);
    if (may_be_lines(queries, path) &&
        (opened ? !is_surely_table(&reader->table) : error_last()->kind == ERROR_INPUT)) {
        if (!text_read_file(queries, path))
            return false;
        note("%s is no table with the model's column of texts, so each line was taken for a text", path);
        return true;
    }
    return opened && prepare_reader(reader, &queries->known->table) && read_rows(reader, queries);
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
    reader->table = table_for(reader, queries, "standard input");
    if (table_open_line(&reader->table, line, queries->line) && prepare_reader(reader, known))
        return true;
    close_reader(reader);
    bool is_header = settings->header == HEADER_AUTO ? known->has_header : settings->header == HEADER_PRESENT;
    return !is_header && queries_add(queries, NULL, false);
}

static bool open_for_json(TableReader *reader, Queries *queries) {
    const Columns *known = &queries->known->table;
    const char *header = json_line_to_row(&reader->pool, known, NULL);
    reader->table = table_for(reader, queries, "standard input");
    reader->reads_json = true;
    return header && table_open_converted_line(&reader->table, header) && prepare_reader(reader, known);
}

static bool read_line(Queries *queries, char *raw) {
    TableReader *reader = queries->state;
    Table *table = &reader->table;
    if (takes_only_text(queries))
        return text_read_line(queries, raw);
    const char *line = line_to_utf8(&queries->pool, queries->encoding, raw);
    if (!line ||
        (!reader->is_open && is_json(line, (int64_t)strlen(line)) && !open_for_json(reader, queries)))
        return false;
    if (reader->reads_json && !(line = json_line_to_row(&queries->pool, &queries->known->table, line))) {
        error_prepend("standard input:%" PRId64 ": ", queries->line);
        return queries_add(queries, NULL, false);
    }
    if (!reader->is_open) {
        if (!line[strspn(line, " \t")] && queries->known->table.has_header)
            return true;
        if (!open_with_line(reader, queries, line))
            return false;
        if (!reader->is_open || table->header)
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
