#include "datasets/tables/json_lines.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/lines.h"
#include "core/base/text_buffer.h"

enum { LONGEST_KEY = 1023 }; // in bytes, with those of the objects around it, which each nested key repeats

static const char *skip_spaces(const char *at, const char *end) {
    while (at < end && strchr(" \t\r\n", *at))
        at++;
    return at;
}

bool is_json(const char *text, int64_t bytes) {
    const char *end = text + bytes, *at = skip_spaces(text, end);
    at = at < end && *at == '[' ? skip_spaces(at + 1, end) : at;
    if (at == end || *at != '{')
        return false;
    at = skip_spaces(at + 1, end);
    at = at < end && *at == '"' ? memchr(at + 1, '"', (size_t)(end - at - 1)) : NULL;
    return at && (at = skip_spaces(at + 1, end)) < end && *at == ':';
}

static bool check_columns(const json_t *flat) {
    return json_object_size(flat) <= MOST_COLUMNS || refuse("it is past the limit of 100,000 columns");
}

static bool add_value(json_t *flat, const char *path, json_t *value) {
    return (json_object_set_nocheck(flat, path, value) == 0 || fail("out of memory")) && check_columns(flat);
}

// Copies the values of `object` to `flat`, each under its whole path.
static bool flatten(json_t *flat, const char *prefix, json_t *object) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(object, key, value) {
        Pool pool = {0};
        const char *path = *prefix ? pool_format(&pool, "%s.%s", prefix, key) : key;
        const bool ok = path &&
                        (strlen(path) <= LONGEST_KEY ||
                         refuse("the key '%.40s...' is past the limit of 1,023 bytes", path)) &&
                        (json_is_object(value) ? flatten(flat, path, value) : add_value(flat, path, value));
        pool_free(&pool);
        if (!ok)
            return false;
    }
    return true;
}

static json_t *parse_line(const char *line) {
    json_t *object = json_parse(line, strlen(line), 0), *flat = json_is_object(object) ? json_object() : NULL;
    const bool is_object = object && (json_is_object(object) || refuse("it is no object")),
               ok = is_object && (flat || fail("out of memory")) && flatten(flat, "", object);
    json_decref(object);
    if (ok)
        return flat;
    if (!is_object)
        error_advise("; JSON Lines has one whole object on each line, as pandas writes with "
                     "to_json(orient='records', lines=True)");
    json_decref(flat);
    return NULL;
}

static void write_quoted(FILE *out, const char *text) {
    fputc('"', out);
    for (const char *quote; (quote = strchr(text, '"')); text = quote + 1)
        fprintf(out, "%.*s\"\"", (int)(quote - text), text);
    fprintf(out, "%s\"", text);
}

static bool write_cell(FILE *out, int column, const json_t *value) {
    char *list = json_is_array(value) ? json_print(value, JSON_COMPACT) : NULL;
    fputs(column ? "," : "", out);
    if (json_is_string(value) || list)
        write_quoted(out, list ? list : json_string_value(value));
    else if (json_is_integer(value))
        fprintf(out, "%" PRId64, (int64_t)json_integer_value(value));
    else if (json_is_real(value))
        fputs(format_exact(json_real_value(value)).text, out);
    else if (json_is_boolean(value))
        fputs(json_is_true(value) ? "true" : "false", out);
    const bool ok = list || !json_is_array(value) || fail("out of memory");
    free(list);
    return ok;
}

typedef struct {
    const char *path;
    json_t *keys; // of all lines, in the order of their first appearance
    int64_t rows, values;
    FILE *out;
} Conversion;

static bool add_keys(Conversion *conversion, const char *line, json_t *flat) {
    fprintf(conversion->out, "%s\n", line);
    conversion->rows++;
    conversion->values += (int64_t)json_object_size(flat);
    return (json_object_update_missing(conversion->keys, flat) == 0 || fail("out of memory")) &&
           check_columns(conversion->keys);
}

// Every row gets a cell for every key, so keys that are data would make the table grow with the file's
// square.
static bool check_filled(const Conversion *conversion) {
    enum { MODEST_CELLS = 10 * 1000 * 1000, MOST_CELLS_A_VALUE = 1000 };
    const int64_t columns = (int64_t)json_object_size(conversion->keys);
    return conversion->rows * columns <= max64(MODEST_CELLS, MOST_CELLS_A_VALUE * conversion->values) ||
           refuse("%s: its %s lines have %s different keys, which is past the limit of 1,000 cells for each "
                  "value; write names that vary from line to line as values, not as keys",
                  conversion->path, format_count(conversion->rows).text, format_count(columns).text);
}

static bool write_row(Conversion *conversion, const char *line, json_t *flat) {
    (void)line;
    const char *key = NULL;
    const json_t *unused = NULL;
    int column = 0;
    json_object_foreach(conversion->keys, key, unused) {
        if (!write_cell(conversion->out, column++, json_object_get(flat, key)))
            return false;
    }
    fputc('\n', conversion->out);
    return true;
}

// It frees `lines`.
static bool for_each_object(Conversion *conversion, Lines *lines,
                            bool (*visit)(Conversion *conversion, const char *line, json_t *flat)) {
    LineStatus status = LINE_READ;
    bool ok = true;
    for (int64_t number = 1; ok && (status = lines_next(lines)) == LINE_READ; number++) {
        if (!lines->line[strspn(lines->line, " \t")])
            continue;
        json_t *flat = parse_line(lines->line);
        ok = flat && visit(conversion, lines->line, flat);
        json_decref(flat);
        if (!ok && error_last()->kind == ERROR_INPUT)
            error_prepend("%s:%" PRId64 ": ", conversion->path, number);
    }
    lines_free(lines);
    return ok && status == LINE_END;
}

static bool read_rest(void *source, char *into, int64_t room, int64_t *bytes) {
    Rows *rows = source;
    if (rows->begin == rows->end)
        return text_file_read(rows->file, into, room, bytes);
    *bytes = min64(room, rows->end - rows->begin);
    memcpy(into, rows->text + rows->begin, (size_t)*bytes);
    rows->begin += *bytes;
    return true;
}

static void write_header(const Conversion *conversion) {
    const char *key = NULL, *comma = "";
    const json_t *unused = NULL;
    json_object_foreach(conversion->keys, key, unused) {
        fputs(comma, conversion->out);
        write_quoted(conversion->out, key);
        comma = ",";
    }
    fputc('\n', conversion->out);
}

// The last line may bring a new key, so the lines are kept and gone through twice.
bool json_lines_to_csv(Rows *rows, Scratch *csv) {
    Scratch copy = {0};
    Conversion conversion = {.path = rows->path, .keys = json_object()};
    bool ok = (conversion.keys || fail("out of memory")) && scratch_open(&copy) && scratch_open(csv);
    conversion.out = copy.stream;
    ok = ok &&
         for_each_object(&conversion, &(Lines){.name = rows->path, .read = read_rest, .source = rows},
                         add_keys) &&
         check_filled(&conversion) && scratch_flush(&copy);
    conversion.out = csv->stream;
    if (ok) {
        rewind(copy.stream);
        write_header(&conversion);
    }
    ok = ok &&
         for_each_object(&conversion, &(Lines){.descriptor = fileno(copy.stream), .name = rows->path},
                         write_row) &&
         scratch_flush(csv);
    json_decref(conversion.keys);
    scratch_close(&copy);
    return ok;
}

const char *json_line_to_row(Pool *pool, const Columns *columns, const char *line) {
    TextBuffer buffer;
    json_t *flat = line ? parse_line(line) : NULL;
    if ((line && !flat) || !text_buffer_open(&buffer, pool)) {
        json_decref(flat);
        return NULL;
    }
    bool ok = true;
    for (int i = 0; ok && i < columns->count; i++) {
        const Column *column = &columns->columns[i];
        const json_t *value = json_object_get(flat, column->name);
        ok = (!line || value || !column_is_input(column->role) ||
              refuse("the line lacks '%.100s'; null stands for a missing value", column->name)) &&
             write_cell(buffer.stream, i, value);
        if (!line)
            write_quoted(buffer.stream, column->name);
    }
    json_decref(flat);
    const char *row = text_buffer_close(&buffer);
    return ok ? row : NULL;
}
