#include "datasets/tables/table_writer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "core/base/random.h"
#include "datasets/tables/cells.h"
#include "datasets/tables/look_ahead.h"
#include "datasets/tables/numbers.h"
#include "datasets/tables/reader.h"
#include "datasets/tables/record.h"
#include "datasets/tables/row_stream.h"
#include "datasets/tables/row_tags.h"
#include "datasets/tables/words.h"
#include "datasets/tokenizers/subwords.h"

typedef struct {
    Table *table;
    Preparation *out;
    float *block; // [capacity, slots]
    int64_t capacity, held, rows;
    int64_t answers; // that `predict` would have given so far
    TagWriter tags;
    TimelineBuilder timeline; // only for a series
    Moment moment;
    int64_t totals, line_of_total; // rows that are labelled so, and the latest row's line if it is one
} Writer;

static bool has_timeline(const Table *table) {
    return table->how.series && !table->how.is_former;
}

static float *next_record(const Writer *writer) {
    return writer->block + writer->held * writer->table->slots;
}

static bool flush(Writer *writer) {
    const int64_t values = writer->held * writer->table->slots;
    writer->held = 0;
    text_file_show_progress(writer->table->file);
    return preparation_append(writer->out, writer->block, values * (int64_t)sizeof(float));
}

static void hash_group(const Table *table, ParsedRow *row) {
    for (int i = 0; i < table->group_count; i++)
        row->has_group |=
            !table_is_missing(table, table->groups[i], table_cell(table, table->groups[i])->text);
    row->group = table_hash_group(table);
}

static bool is_total(const Table *table) {
    const char *label = table->rows.cells->text;
    const int first = *label | ('a' - 'A'); // in lower case; it spares most rows the comparisons
    return (first == 't' || first == 'g' || first == 's') && table->rows.count > 1 && !table->text_column &&
           (strcasecmp(label, "total") == 0 || strcasecmp(label, "grand total") == 0 ||
            strcasecmp(label, "sum") == 0);
}

// All that a row needs apart from the rows before it, so any thread can do it.
static RowStatus parse_row(Table *table, ParsedRow *row) {
    row->is_total = is_total(table);
    RowStatus status = has_timeline(table) ? calendar_read_time(table, &row->time) : ROW_READ;
    if (table->id_column && table->rows.count == table->width)
        row->id = cell_key(table_cell(table, table->id_column));
    if (status != ROW_READ)
        return status;
    status = record_read(table, row->record);
    row->is_gap = has_timeline(table) && table->lacks_target;
    if (status == ROW_READ && table->how.group)
        hash_group(table, row);
    return status;
}

// A row that has no group is one by itself.
static bool tag_record(Writer *writer, const ParsedRow *row) {
    const int64_t number = writer->answers;
    const uint64_t group = !row || !writer->tags.has_groups ? 0
                           : row->has_group                 ? row->group
                                                            : random_bits(0, (uint64_t)number);
    return tag_writer_add(&writer->tags, row && row->id.bytes ? cell_trim(row->id) : (Key){0}, number,
                          (uint32_t)group);
}

// `row` is NULL for one that cannot be used, whose place only a series keeps.
static bool keep_record(Writer *writer, const ParsedRow *row) {
    const int slots = writer->table->slots;
    if (has_timeline(writer->table)) {
        writer->moment.is_usable &= row != NULL;
        if (!timeline_add(&writer->timeline, writer->moment))
            return false;
    } else if (!row) {
        return true;
    }
    if (row)
        memcpy(next_record(writer), row->record, (size_t)slots * sizeof(float));
    for (int i = 0; !row && i < slots; i++)
        next_record(writer)[i] = NAN;
    writer->rows++;
    return tag_record(writer, row) && (++writer->held < writer->capacity || flush(writer));
}

static bool note_total(const Writer *writer) {
    return writer->totals != 1 || !writer->line_of_total ||
           notes_add(
               &writer->out->notes,
               "%s:%" PRId64
               ": the last row looks like the sum of the others, but is taken for a sample; if so, delete it",
               writer->table->path, writer->line_of_total);
}

// Where rows have times, those tell of a gap, and an empty row does not.
static bool write_row(Writer *writer, const ParsedRow *row, bool is_bad) {
    Table *table = writer->table;
    for (int64_t i = 0; has_timeline(table) && !table->calendar.time && writer->rows && i < row->empty_rows;
         i++)
        if (!keep_record(writer, NULL))
            return false;
    writer->answers += 1 + (table->calendar.time ? 0 : row->empty_rows);
    writer->totals += row->is_total;
    writer->line_of_total = row->is_total ? row->line : 0;
    if (has_timeline(table) && !calendar_place_row(table, &row->time, row->id, &writer->moment))
        return false;
    if (is_bad && !row->is_gap && !problems_add(&writer->out->problems))
        return false;
    return keep_record(writer, is_bad ? NULL : row);
}

// Even where a bad row is an error, a few more are read, because a bad column explains more than a bad row.
static bool write_records(Writer *writer, bool skips) {
    enum { BLOCK_VALUES = 256 << 10, PATIENCE = 5000 };
    Table *table = writer->table;
    const Problems *problems = &writer->out->problems;
    writer->capacity = max64(1, BLOCK_VALUES / table->slots);
    writer->block = POOL_NEW(table->pool, float, writer->capacity * table->slots);
    RowStream *stream = writer->block ? row_stream_open(table, (RowPass){parse_row, table->slots}) : NULL;
    RowStatus status = stream ? ROW_READ : ROW_FAILED;
    for (int rows_left = PATIENCE; status == ROW_READ && rows_left; rows_left -= problems->count && !skips) {
        const ParsedRow *row = NULL;
        status = row_stream_next(stream, &row);
        if (status == ROW_READ || status == ROW_BAD)
            status = write_row(writer, row, status == ROW_BAD) ? ROW_READ : ROW_FAILED;
    }
    row_stream_close(stream);
    if (status == ROW_END)
        return flush(writer) && words_judge(table) && numbers_check_guesses(table) && note_total(writer);
    return problems->count && !skips && error_last()->kind == ERROR_INPUT; // the first one gets reported
}

// It follows the records, unless it is one stretch in the file's order.
static bool write_timeline(Writer *writer, Timeline *timeline) {
    Preparation *out = writer->out;
    const int64_t gaps = writer->timeline.unusable - out->problems.count;
    if (!timeline_finish(&writer->timeline, &out->notes, timeline) ||
        !calendar_note_ids(writer->table, writer->rows))
        return false;
    if (!timeline->records && timeline->stretch_count == 1 && !writer->timeline.unusable)
        *timeline = (Timeline){0};
    if (!timeline->stretch_count && writer->timeline.unusable)
        return refuse("%s has no row with a target", writer->table->path);
    return (gaps <= 0 || notes_add(&out->notes,
                                   "%s: the target or the time is missing in %s row%s, and the windows that "
                                   "hold one are left out",
                                   writer->table->path, format_count(gaps).text, plural(gaps))) &&
           (!timeline->stretch_count ||
            preparation_append(out, timeline->stretches,
                               timeline->stretch_count * (int64_t)sizeof(Stretch))) &&
           (!timeline->records ||
            preparation_append(out, timeline->records, writer->rows * (int64_t)sizeof(int64_t)));
}

static bool describe_column(Pool *pool, const TableColumn *from, Column *to) {
    bool is_blank =
        from->unnamed && !from->present && from->role == COLUMN_NUMBER; // from a trailing separator
    *to = (Column){.name = from->name,
                   .role = is_blank ? COLUMN_IGNORED : from->role,
                   .unit = holds_numbers(from) ? from->unit : NULL,
                   .date_order = from->date_order,
                   .is_blank = is_blank,
                   .is_verbatim = from->is_verbatim};
    to->categories = (Names){POOL_NEW(pool, const char *, from->words.count), from->words.count};
    for (int i = 0; to->categories.names && i < from->words.count; i++) {
        to->categories.names[i] = from->role == COLUMN_TEXT ? from->words.keys[i].bytes
                                                            : cell_name(pool, from->words.keys[i].bytes);
        if (!to->categories.names[i])
            return false;
    }
    return to->categories.names != NULL;
}

// The digest covers what training sees, and nothing of how the file was saved.
static json_t *describe(const Table *table, Preparation *out) {
    Columns columns = {.columns = POOL_NEW(table->pool, Column, table->width),
                       .count = table->width,
                       .has_header = table->header != NULL,
                       .is_former = table->how.is_former,
                       .targets = table->targets};
    json_t *slots = json_array(), *present = json_array(), *classes = json_array();
    for (int i = 0; columns.columns && i < table->width; i++) {
        Column *column = &columns.columns[i];
        slots = json_with_item(slots, describe_column(table->pool, &table->columns[i], column)
                                          ? json_integer(table->columns[i].slot)
                                          : NULL);
        present = json_with_item(present, json_integer(table->columns[i].present));
        classes =
            json_with_item(classes, names_to_json(slots && column->role == COLUMN_TARGET ? &column->categories
                                                                                         : &(Names){0}));
        for (int word = -1; slots && column->role >= COLUMN_TARGET && word < column->categories.count;
             word++) {
            const char *text = word < 0 ? column->name : column->categories.names[word];
            hash_add(&out->content, text, strlen(text) + 1);
        }
    }
    return json_pack("{s:i, s:i, s:o, s:o, s:o, s:o}", "slots", table->slots, "longest_text",
                     table->longest_text, "slot_of", slots, "present", present, "table",
                     slots && columns.columns ? columns_to_json(&columns) : NULL, "classes", classes);
}

static bool write_open_table(Table *table, bool skips, Preparation *out) {
    Writer writer = {.table = table,
                     .out = out,
                     .tags.has_groups = table->how.group != NULL,
                     .timeline = calendar_timeline(table)};
    Timeline timeline = {0};
    bool ok = write_records(&writer, skips);
    if (ok && !(out->problems.count && !skips)) {
        json_t *tags = !has_timeline(table) || write_timeline(&writer, &timeline)
                           ? tag_writer_finish(&writer.tags, out)
                           : NULL;
        ok = tags != NULL;
        out->details =
            ok ? json_with_key(json_with_key(describe(table, out), "tags", tags), "counts",
                               json_pack("[I, I, b]", (json_int_t)writer.rows,
                                         (json_int_t)timeline.stretch_count, timeline.records != NULL))
               : NULL;
        ok = ok && (out->details || fail("out of memory"));
    }
    tag_writer_free(&writer.tags);
    timeline_free(&writer.timeline);
    return ok;
}

bool table_write(const TableRequest *how, bool skips, Preparation *out) {
    Pool pool = {0};
    Scratch converted = {0};
    TableSettings settings = *how->settings;
    Table table = {.pool = &pool, .how = *how};
    table.how.settings = &settings;
    table.how.converted = &converted;
    table.how.origin.notes = &out->notes;
    const Codec *pretrained = settings.texts.pretrained;
    bool ok = (!pretrained || (table.how.subwords = subwords_open_for(pretrained))) && table_open(&table) &&
              table_look_ahead(&table, &settings) && write_open_table(&table, skips, out);
    subwords_close(table.how.subwords);
    table_close(&table);
    scratch_close(&converted);
    pool_free(&pool);
    return ok;
}
