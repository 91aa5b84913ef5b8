#include "datasets/tables/reader.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "core/base/encoding.h"
#include "datasets/tables/calendar.h"
#include "datasets/tables/cells.h"
#include "datasets/tables/json_lines.h"
#include "datasets/tables/numbers.h"
#include "datasets/tables/parquet.h"
#include "datasets/tables/roles.h"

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
    const Columns *known = table->how.known;
    *hints = (DialectHints){settings->separator, settings->header};
    for (int i = 0; !known && i < table->how.requests->count; i++)
        if (!add_names(pool, &hints->names, &table->how.requests->items[i].names))
            return false;
    if (!known)
        return add_names(pool, &hints->names, &settings->ignore) &&
               add_names(pool, &hints->names, &settings->categorical) &&
               add_name(pool, &hints->names, settings->text) && add_name(pool, &hints->names, settings->id) &&
               add_name(pool, &hints->names, settings->weight) &&
               add_name(pool, &hints->names, settings->file);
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

// A file with an empty row after each of its own is only spaced out.
static bool counts_empty_rows(const Dialect *dialect) {
    const int count = dialect->row_count;
    return count <= 2 || dialect->rows[count - 1].empty_rows - dialect->rows->empty_rows < count - 1;
}

// Settles everything from the text that is waiting, and moves past the header.
static bool begin(Table *table) {
    Pool pool = {0};
    DialectHints hints;
    Dialect dialect = {0};
    table->rows.ignores_quotes = table->settings->quote == QUOTE_NONE;
    bool ok = gather_hints(&pool, table, &hints) && dialect_find(&pool, &table->rows, &hints, &dialect) &&
              roles_assign(table, &dialect);
    if (ok) {
        numbers_study(table, &dialect);
        calendar_study(table, &dialect);
        rows_set_separator(&table->rows, dialect.separator);
        table->counts_empty_rows = counts_empty_rows(&dialect);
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

static bool open_text(Table *table, const TextOrigin *origin) {
    enum { SMALLEST_SAMPLE = 128 << 10, LARGEST_SAMPLE = 32 << 20, ENOUGH_ROWS = 12 };
    table->file = POOL_NEW(table->pool, TextFile, 1);
    table->rows = (Rows){table->path, table->file};
    if (!table->file || !text_file_open(table->file, origin))
        return false;
    for (int64_t bytes = SMALLEST_SAMPLE; bytes <= LARGEST_SAMPLE; bytes *= 4) {
        if (!rows_fill(&table->rows, bytes))
            return false;
        if (table->rows.ended || count_rows(&table->rows, ENOUGH_ROWS) == ENOUGH_ROWS)
            break;
    }
    return true;
}

// A converted table has one form, whatever the keys say of CSV files.
static bool use_plain_form(Table *table) {
    TableSettings *plain = pool_copy(table->pool, table->settings, sizeof *plain);
    if (!plain)
        return false;
    plain->header = HEADER_PRESENT;
    plain->separator = ',';
    plain->decimal = plain->decimal ? plain->decimal : DECIMAL_POINT;
    plain->quote = QUOTE_DOUBLE;
    table->settings = plain;
    return true;
}

static bool is_converted(const Table *table) {
    return table->how.converted && table->how.converted->stream;
}

// Its header counts as line 0, so that its rows keep their numbers.
static bool open_converted(Table *table) {
    table_close(table);
    if (!use_plain_form(table) ||
        !open_text(table, &(TextOrigin){.name = table->path, .path = table->how.converted->path}))
        return false;
    table->rows.lines_read = -1;
    return begin(table);
}

bool table_open(Table *table) {
    const TextOrigin *origin = &table->how.origin;
    table->path = origin->name;
    table->settings = table->how.settings;
    if (is_converted(table))
        return open_converted(table);
    if (is_parquet(origin))
        return parquet_to_csv(origin, table->how.converted) && open_converted(table);
    if (!open_text(table, origin))
        return false;
    if (is_json(table->rows.text, table->rows.end))
        return json_lines_to_csv(&table->rows, table->how.converted) && open_converted(table);
    return begin(table);
}

bool table_open_line(Table *table, const char *line, int64_t number) {
    table->path = table->how.origin.name;
    table->settings = table->how.settings;
    table->rows = (Rows){table->path, .lines_read = number - 1};
    return rows_give(&table->rows, line, (int64_t)strlen(line), true) && begin(table);
}

bool table_open_converted_line(Table *table, const char *header) {
    table->settings = table->how.settings;
    if (!use_plain_form(table))
        return false;
    table->how.settings = table->settings;
    return table_open_line(table, header, 0);
}

// Files that were joined may each bring a byte-order mark.
static bool is_header_again(const Table *table) {
    const Rows *rows = &table->rows;
    if (!table->header || table->how.is_former || rows->count != table->width)
        return false;
    for (int i = table->width - 1; i >= 0; i--) {
        const char *text = rows->cells[i].text;
        text += i == 0 && starts_with(text, UTF8_MARK) ? strlen(UTF8_MARK) : 0;
        if (*text != *table->header[i] || strcmp(text, table->header[i]) != 0)
            return false;
    }
    return table->width > 1 || !table->text_column;
}

// Whether each whole line in a quoted cell has as many separators as a row, and its two ends make one more.
static bool looks_like_rows(const Table *table, const Cell *cell) {
    int lines = 0, separators = 0, in_first_line = 0;
    for (const char *at = cell->text; *at; at++) {
        separators += *at == table->rows.separator;
        if (*at != '\n')
            continue;
        if (lines++ && separators != table->width - 1)
            return false;
        in_first_line = lines == 1 ? separators : in_first_line;
        separators = 0;
    }
    return table->width > 1 && in_first_line + separators == table->width - 1 &&
           (lines > 1 || (lines == 1 && table->rows.separator == '\t'));
}

// A text seldom has tabs on each of its lines, but may well have commas.
static RowStatus check_quotes(Table *table) {
    const Rows *rows = &table->rows;
    for (int i = 0; i < rows->count && table->settings->quote == QUOTE_AUTO && !table->has_noted_quotes &&
                    !table->how.is_former;
         i++) {
        if (!rows->cells[i].quoted || !looks_like_rows(table, &rows->cells[i]))
            continue;
        refuse("%s:%" PRId64 ": a quotation mark joins the lines up to %" PRId64
               " into one cell, though they look like rows" QUOTE_ADVICE ", and otherwise data.quote=double",
               table->path, rows->line, rows->lines_read);
        table->has_noted_quotes = true;
        return rows->separator != '\t' && notes_add(table->how.origin.notes, "%s", error_last()->message)
                   ? ROW_READ
                   : ROW_FAILED;
    }
    return ROW_READ;
}

// pandas writes a lone empty cell as "", and a converted table has no rows but real ones.
static bool is_real_row(const Table *table) {
    const Rows *rows = &table->rows;
    return !rows_is_empty(rows) || is_converted(table) ||
           (table->width == 1 && rows->cells->quoted && !(table->how.is_former && table->how.requests));
}

RowStatus table_next_row(Table *table) {
    const Rows *rows = &table->rows;
    for (table->empty_rows = 0;;) {
        const RowStatus status = rows_next_any(&table->rows);
        if (status != ROW_READ)
            return status;
        if (!is_real_row(table)) {
            table->empty_rows += rows->count == table->width && table->counts_empty_rows;
        } else if (!is_header_again(table)) {
            return rows->lines_read > rows->line ? check_quotes(table) : ROW_READ;
        } else if (!table->has_noted_header) {
            table->has_noted_header = true;
            if (!notes_add(table->how.origin.notes,
                           "%s:%" PRId64 ": the header comes again, and is passed over", table->path,
                           rows->line))
                return ROW_FAILED;
        }
    }
}

void table_close(Table *table) {
    if (table->file)
        text_file_close(table->file);
    rows_free(&table->rows);
}
