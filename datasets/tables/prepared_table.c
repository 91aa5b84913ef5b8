#include "datasets/tables/prepared_table.h"

#include <string.h>

#include "core/base/json.h"
#include "datasets/tables/table_writer.h"

typedef struct {
    TableRequest how;
    bool skips;
} TableJob;

static bool prepare(Preparation *out, const void *context) {
    const TableJob *job = context;
    return table_write(&job->how, job->skips, out);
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

static uint64_t hash_options(const TableRequest *how) {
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
    prepared->slots = (int)max64(1, json_integer_at(details, "slots"));
    prepared->longest_text = (int)json_integer_at(details, "longest_text");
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

bool table_prepare(Pool *pool, const TableRequest *how, Problems *problems, PreparedTable *prepared) {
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
