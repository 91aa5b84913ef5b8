#include "datasets/tables/prepared_table.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "core/base/random.h"
#include "datasets/tables/calendar.h"
#include "datasets/tables/cells.h"
#include "datasets/tables/numbers.h"
#include "datasets/tables/reader.h"
#include "datasets/tables/record.h"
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

// A row that has no group is one by itself.
static uint32_t hash_group(const Table *table, int64_t number) {
    uint64_t hash = 0;
    bool has_group = false;
    for (int i = 0; i < table->group_count; i++) {
        const Cell *cell = table_cell(table, table->groups[i]);
        has_group |= !table_is_missing(table, table->groups[i], cell->text);
        hash = random_bits(hash, hash_of(cell->text, (size_t)cell->length));
    }
    return (uint32_t)(has_group ? hash : random_bits(0, (uint64_t)number));
}

static bool tag_record(Writer *writer, bool is_usable) {
    const Table *table = writer->table;
    Pool pool = {0};
    RowTag tag = {.number = writer->answers};
    if (is_usable && writer->tags.has_groups)
        tag.group = hash_group(table, tag.number);
    const bool ok = (!is_usable || !table->id_column ||
                     (tag.id = cell_name(&pool, table_cell(table, table->id_column)->text))) &&
                    tag_writer_add(&writer->tags, tag);
    pool_free(&pool);
    return ok;
}

// A series keeps the place of a row that it cannot use.
static bool keep_record(Writer *writer, bool is_usable) {
    if (has_timeline(writer->table)) {
        writer->moment.is_usable &= is_usable;
        for (int i = 0; !is_usable && i < writer->table->slots; i++)
            next_record(writer)[i] = NAN;
        if (!timeline_add(&writer->timeline, writer->moment))
            return false;
    } else if (!is_usable) {
        return true;
    }
    writer->rows++;
    return tag_record(writer, is_usable) && (++writer->held < writer->capacity || flush(writer));
}

static void look_for_total(Writer *writer) {
    const Rows *rows = &writer->table->rows;
    const char *label = rows->cells->text;
    const bool is_total = strchr("TtGgSs", *label) && rows->count > 1 && !writer->table->text_column &&
                          (strcasecmp(label, "total") == 0 || strcasecmp(label, "grand total") == 0 ||
                           strcasecmp(label, "sum") == 0);
    writer->totals += is_total;
    writer->line_of_total = is_total ? rows->line : 0;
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
static bool write_row(Writer *writer) {
    Table *table = writer->table;
    for (int64_t i = 0; has_timeline(table) && !table->calendar.time && writer->rows && i < table->empty_rows;
         i++)
        if (!keep_record(writer, false))
            return false;
    writer->answers += 1 + (table->calendar.time ? 0 : table->empty_rows);
    look_for_total(writer);
    RowStatus status = has_timeline(table) ? calendar_read_moment(table, &writer->moment) : ROW_READ;
    const bool is_timed = status == ROW_READ;
    if (is_timed)
        status = record_read(table, next_record(writer));
    const bool is_gap = is_timed && has_timeline(table) && table->lacks_target;
    if (status == ROW_FAILED || (status == ROW_BAD && !is_gap && !problems_add(&writer->out->problems)))
        return false;
    return keep_record(writer, status == ROW_READ);
}

// Even where a bad row is an error, a few more are read, because a bad column explains more than a bad row.
static bool write_records(Writer *writer, bool skips) {
    enum { BLOCK_VALUES = 256 << 10, PATIENCE = 5000 };
    Table *table = writer->table;
    const Problems *problems = &writer->out->problems;
    writer->capacity = max64(1, BLOCK_VALUES / table->slots);
    writer->block = POOL_NEW(table->pool, float, writer->capacity * table->slots);
    RowStatus status = writer->block ? ROW_READ : ROW_FAILED;
    for (int rows_left = PATIENCE; status == ROW_READ && rows_left; rows_left -= problems->count && !skips)
        if ((status = table_next_row(table)) == ROW_READ && !write_row(writer))
            status = ROW_FAILED;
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
                                   writer->table->path, format_count(gaps).text, gaps == 1 ? "" : "s")) &&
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

// Reads on for what the first rows cannot say: the order of day and month, and the longest text, so that
// short texts cost no more under a large context.
static bool look_ahead(Table *table, int *longest_text) {
    const TextSettings *texts = &table->settings->texts;
    RowStatus status = ROW_READ;
    for (*longest_text = 1;
         calendar_is_unsettled(table) || (table->text_column && *longest_text < texts->context);) {
        if ((status = table_next_row(table)) != ROW_READ)
            break;
        if (table->rows.count != table->width)
            continue;
        calendar_look(table);
        const int count = table->text_column ? tokens_count(table, table->text_column) : 0;
        if (count < 0)
            return false;
        *longest_text = (int)max64(*longest_text, count);
    }
    return status != ROW_FAILED;
}

// Opens the table again, with what a look ahead has shown.
static bool start_again(Table *table, TableSettings *settings) {
    const TableColumn *earlier = table->columns;
    const int width = table->width;
    Table again = {.pool = table->pool, .how = table->how};
    int longest_text = 0;
    if (!look_ahead(table, &longest_text))
        return false;
    table_close(table);
    *table = again;
    settings->texts.context = settings->text ? longest_text : 0;
    if (!table_open(table))
        return false;
    for (int i = 0; i < min64(width, table->width); i++)
        table->columns[i].date_order = earlier[i].date_order;
    return true;
}

typedef struct {
    TableSetting how;
    bool skips;
} TableJob;

static bool write_table(Table *table, bool skips, Preparation *out) {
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

static bool prepare(Preparation *out, const void *context) {
    const TableJob *job = context;
    Pool pool = {0};
    Scratch converted = {0};
    TableSettings settings = *job->how.settings;
    Table table = {.pool = &pool, .how = job->how};
    table.how.settings = &settings;
    table.how.converted = &converted;
    table.how.origin.notes = &out->notes;
    const Codec *pretrained = settings.texts.pretrained;
    bool ok = (!pretrained || (table.how.subwords = subwords_open_for(pretrained))) && table_open(&table) &&
              (!(settings.text || calendar_is_unsettled(&table)) || start_again(&table, &settings)) &&
              write_table(&table, job->skips, out);
    subwords_close(table.how.subwords);
    table_close(&table);
    scratch_close(&converted);
    pool_free(&pool);
    return ok;
}

static void hash_names(Hash *hash, const Names *names) {
    hash_add(hash, &names->count, sizeof names->count);
    for (int i = 0; i < names->count; i++)
        hash_add(hash, names->names[i], strlen(names->names[i]) + 1);
}

// `name` may be NULL.
static void hash_name(Hash *hash, const char *name) {
    hash_names(hash, &(Names){&name, name != NULL});
}

// `columns` may be NULL.
static void hash_columns(Hash *hash, const Columns *columns) {
    hash_add(hash, &(int){columns ? 1 + columns->has_header : 0}, sizeof(int));
    for (const Column *column = columns ? columns->columns : NULL;
         column && column < columns->columns + columns->count; column++) {
        hash_name(hash, column->name);
        hash_name(hash, column->unit);
        hash_add(hash, (int[]){column->role, column->date_order, column->is_verbatim}, 3 * sizeof(int));
        hash_add(hash, &column->fill, sizeof column->fill);
    }
}

static uint64_t hash_options(const TableSetting *how) {
    const TableSettings *settings = how->settings;
    const SeriesSettings *series = how->series;
    Hash hash;
    hash_start(&hash);
    const int choices[] = {settings->header,
                           settings->separator,
                           settings->decimal,
                           settings->quote,
                           settings->date_order,
                           settings->missing.is_given,
                           settings->label_separator != NULL,
                           settings->texts.context,
                           how->keeps_columns,
                           how->is_former,
                           series ? 1 + (series->horizon > 0) : 0};
    hash_add(&hash, choices, sizeof choices);
    hash_add(&hash, &(uint64_t){encoding_hash(how->origin.encoding)}, sizeof(uint64_t));
    hash_name(&hash, format_tokenizer(settings->texts.tokens).text);
    if (settings->texts.pretrained)
        hash_add(&hash, &(uint64_t){text_settings_hash(&settings->texts)}, sizeof(uint64_t));
    hash_names(&hash, &settings->ignore);
    hash_names(&hash, &settings->categorical);
    hash_names(&hash, &settings->missing.words);
    hash_name(&hash, settings->id);
    hash_name(&hash, settings->weight);
    hash_name(&hash, settings->text);
    if (settings->file)
        hash_name(&hash, settings->file);
    hash_name(&hash, series ? series->time : NULL);
    const Node *group = series ? series->group : how->group;
    for (int i = 0; group && i < group->count; i++)
        hash_name(&hash, group->items[i]->text);
    for (const TargetRequest *target = how->requests->items;
         target < how->requests->items + how->requests->count; target++) {
        hash_add(&hash, (int[]){target->kind, target->may_be_missing}, 2 * sizeof(int));
        hash_names(&hash, &target->names);
    }
    hash_columns(&hash, how->known);
    hash_columns(&hash, how->former);
    return hash_value(&hash);
}

static bool read_timeline(Pool *pool, const json_t *counts, PreparedTable *prepared) {
    const int64_t count = json_integer_value(json_array_get(counts, 1)),
                  bytes = count * (int64_t)sizeof(Stretch),
                  start = prepared->rows * prepared->slots * (int64_t)sizeof(float),
                  moved = json_is_true(json_array_get(counts, 2)) ? prepared->rows : 0;
    if (!count)
        return true;
    Stretch *stretches = POOL_NEW(pool, Stretch, count);
    int64_t *records = POOL_NEW(pool, int64_t, moved);
    prepared->timeline =
        pool_copy(pool, &(Timeline){moved ? records : NULL, stretches, count}, sizeof(Timeline));
    return stretches && records && prepared->timeline &&
           input_read(&prepared->cached.file, start, stretches, bytes) &&
           input_read(&prepared->cached.file, start + bytes, records, moved * (int64_t)sizeof *records);
}

static bool read_details(Pool *pool, PreparedTable *prepared) {
    const json_t *details = prepared->cached.details;
    Columns *columns = &prepared->columns;
    prepared->slots = (int)max64(1, json_integer_value(json_object_get(details, "slots")));
    prepared->longest_text = (int)json_integer_value(json_object_get(details, "longest_text"));
    prepared->rows = json_integer_value(json_array_get(json_object_get(details, "counts"), 0));
    prepared->tags = row_tags_open(&prepared->cached.file, json_object_get(details, "tags"));
    if (!columns_from_json(pool, json_object_get(details, "table"), columns))
        return false;
    prepared->slot_of = POOL_NEW(pool, int, columns->count);
    for (int i = 0; prepared->slot_of && i < columns->count; i++) {
        Column *column = &columns->columns[i];
        prepared->slot_of[i] =
            (int)json_integer_value(json_array_get(json_object_get(details, "slot_of"), (size_t)i));
        column->missing =
            max64(0, prepared->rows -
                         json_integer_value(json_array_get(json_object_get(details, "present"), (size_t)i)));
        if (column->role == COLUMN_TARGET &&
            !names_from_json(pool, json_array_get(json_object_get(details, "classes"), (size_t)i),
                             &column->categories))
            return false;
    }
    return prepared->slot_of && read_timeline(pool, json_object_get(details, "counts"), prepared);
}

bool table_prepare(Pool *pool, const TableSetting *how, Problems *problems, PreparedTable *prepared) {
    CacheKey key = {.kind = "table 7", .path = how->origin.name, .options = hash_options(how)};
    TableJob job = {*how, problems->skips};
    Scratch copy = {0};
    bool ok = cache_state_of_stream(&key, &copy, &job.how.origin.path) &&
              cache_open(&key, prepare, &job, problems, &prepared->cached) && read_details(pool, prepared);
    scratch_close(&copy);
    json_object_del(prepared->cached.description, "details"); // about a kilobyte for each column
    prepared->cached.details = NULL;
    return ok;
}
